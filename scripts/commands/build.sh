# shellcheck shell=bash
# Builds mir and onnx2mir into build/release/bin
build mir-tool onnx2mir-tool
