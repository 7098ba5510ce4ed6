# shellcheck shell=bash
# Compares a backend with the interpreter on random graphs; takes --count, --seed and --backend
runner=()
if [[ " $* " =~ [\ =]cuda\  && ! -e /dev/nvidiactl ]]; then
  source scripts/cuda.sh
  build_with_cuda_tests mir-differential mir-cuda-emulator
  runner=("$BUILD/emulated-cuda/run")
else
  install_packages build test
  build mir-differential
fi
exec "${runner[@]}" "$BUILD/bin/mir-differential" --reproducers "$BUILD/reproducers" "$@"
