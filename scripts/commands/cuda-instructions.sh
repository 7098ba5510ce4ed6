# shellcheck shell=bash
# Counts the instructions of the CUDA backend's memory-bound kernels, in NVRTC's code for sm_90
source scripts/cuda.sh
build_with_cuda_tests mir-tool mir-cuda-emulator
install_python disassembly
"$VENV/bin/python" tests/mir-cuda-backend/count_instructions.py "$BUILD"
