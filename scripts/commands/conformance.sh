# shellcheck shell=bash
# Runs ONNX's own test runner through mir.backend; takes --backend NAME
install_packages build $(test_lists scripts/packages)
install_python $(test_lists scripts/requirements)
cmake --preset release >&2
build mir-python
PYTHONPATH="$BUILD/python" "$VENV/bin/python" tests/mir-onnx-importer/conformance/official.py "$@"
# The current release no longer has the two suites of old PyTorch exports.
older="$PWD/build/onnx-1.21"
[[ -d $older/onnx ]] || "$VENV/bin/pip" install -q --no-deps --target "$older" onnx==1.21.0 >&2
PYTHONPATH="$older:$BUILD/python" "$VENV/bin/python" tests/mir-onnx-importer/conformance/official.py \
  --suite PyTorchConverted --suite PyTorchOperator "$@"
