# shellcheck shell=bash
# Builds everything with clang into build/clang, with warnings as errors
install_packages build clang $(test_lists scripts/packages)
install_python $(test_lists scripts/requirements)
cmake --preset clang >&2
cmake --build --preset clang --parallel "${MIR_JOBS:-$(nproc)}" >&2
