# shellcheck shell=bash
# Compiles every kernel that the CUDA tests generate with hipcc, for gfx90a
source scripts/cuda.sh
build_with_cuda_tests mir-tool test-cuda cuda-race
install_packages hip
install_python test
ctest --preset release --no-tests=error -R '^cuda(-cases)?$'
"$VENV/bin/python" tests/mir-cuda-backend/compile_kernels.py hipcc "$BUILD/emulated-cuda/kernels"
