# shellcheck shell=bash
# Times graphs of 10,000 and 100,000 nodes, and converts 4 GiB of weights; it needs 14 GiB of disk
install_packages test-robustness
install_python test
build mir-tool onnx2mir-tool
PYTHONPATH=tests/support MIR_BIN="$BUILD/bin" "$VENV/bin/python" tests/system/scale/measure.py build "$@"
