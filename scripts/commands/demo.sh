# shellcheck shell=bash
# Builds, then converts, runs and checks MODEL, or a small transformer that it makes
build mir-tool onnx2mir-tool
install_python demo
model=()
(($# == 0)) || model=("$(cd "$MIR_CALLER_DIR" && realpath --no-symlinks "$1")")
rm -rf build/demo
"$VENV/bin/python" examples/demo.py "$BUILD/bin" build/demo "${model[@]}"
