# shellcheck shell=bash
# What the CUDA commands share.

# Builds the given targets, some of which exist only with the CUDA Toolkit.
build_with_cuda_tests() {
  install_packages test-cuda
  configure
  [[ -x $BUILD/emulated-cuda/run ]] || cmake --preset release >&2
  if [[ ! -x $BUILD/emulated-cuda/run ]]; then
    echo "error: this command needs CUDA Toolkit 12 or later; set CUDAToolkit_ROOT if it is installed" >&2
    exit 2
  fi
  build "$@"
}
