# shellcheck shell=bash
# Builds everything and runs every test; arguments go to ctest, as in -R passes
install_packages build $(test_lists scripts/packages)
install_python $(test_lists scripts/requirements)
cmake --preset release >&2
build
ctest --preset release --parallel "$(nproc)" --no-tests=error "$@"
