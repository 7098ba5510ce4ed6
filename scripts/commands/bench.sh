# shellcheck shell=bash
# Races the matrix product against OpenBLAS, and MiniLM against onnxruntime
build mir-tool bench-gemm
install_python bench
# A preset kernel would hold OpenBLAS back.
env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE "$BUILD/bin/bench-gemm"
"$VENV/bin/python" bench/minilm.py "$BUILD/bin/mir"
