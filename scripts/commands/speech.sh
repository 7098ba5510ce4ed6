# shellcheck shell=bash
# Downloads a piper voice and Kokoro-82M (390 MB), and compares them with onnxruntime
install_python test speech
build mir
PYTHONPATH=tests/support "$VENV/bin/python" tests/mir-onnx-importer/conformance/speech.py
