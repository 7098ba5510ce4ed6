# shellcheck shell=bash
# Runs a command with the test-only CUDA stand-in in place of the driver, NVRTC and cuBLAS
if (($# == 0)); then
  echo "usage: ./dev emulated-cuda COMMAND..." >&2
  exit 2
fi
source scripts/cuda.sh
build_with_cuda_tests mir-tool mir-cuda-emulator
cd "$MIR_CALLER_DIR"
PATH="$BUILD/bin:$PATH" exec "$BUILD/emulated-cuda/run" "$@"
