# shellcheck shell=bash
# Builds the stand-in for libonnxruntime.so; `test` then runs clients of the real library on it
install_packages build
install_onnxruntime
cmake --preset release -DMIR_ONNXRUNTIME_HEADERS="$ONNXRUNTIME_HEADERS" >&2
build mir-stand-in
echo "$BUILD/lib/mir/onnxruntime/libonnxruntime.so"
[[ ${1:-} == test ]] || exit 0

build mir-stand-in-client mir-stand-in-sanitized
install_packages models
install_python test stand-in
# Only its model is needed, and not PyTorch.
[[ -d build/silero-vad ]] || "$VENV/bin/pip" install -q --no-deps --target build/silero-vad silero-vad
MIR_BIN=$BUILD/bin "$VENV/bin/python" -m pytest -q -p no:cacheprovider tests/mir-stand-in
