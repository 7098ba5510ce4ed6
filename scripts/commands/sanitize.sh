# shellcheck shell=bash
# Runs the suite under ASan and UBSan (address), its threaded parts under TSan (threads), or both
install_packages build $(test_lists scripts/packages)
install_python $(test_lists scripts/requirements)

# Builds the given targets of a preset.
build_preset() {
  cmake --preset "$1" >&2
  cmake --build --preset "$1" --parallel "${MIR_JOBS:-$(nproc)}" --target "${@:2}" >&2
}

address() {
  build_preset sanitize all
  local run=(ctest --preset sanitize --parallel "$(nproc)" --no-tests=error --timeout 7200)
  local in_python='^(python|conformance|models)$'
  export UBSAN_OPTIONS=print_stacktrace=1
  # GCC 12's leak checker guesses where a loaded library's thread-local data lies, and may crash on it.
  export ASAN_OPTIONS=intercept_tls_get_addr=0
  # The package and released tests build other projects against this one, without the sanitizers' flags.
  local status=0
  "${run[@]}" -E "$in_python|^(package|released)$" || status=$?
  # Python has no sanitizer of its own, and never frees all that it holds.
  LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 "${run[@]}" -R "$in_python"
  return "$status"
}

threads() {
  build_preset sanitize-threads test-sessions test-plan test-cpu test-c-api
  # TSan can't lay out its memory under the wide address randomisation of recent kernels.
  # By default it also ends a forked child that starts threads.
  TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 setarch --addr-no-randomize \
    ctest --preset sanitize-threads --no-tests=error -R '^(sessions|plan|cpu|c-api)$'
}

case "${1:-both}" in
  address) address ;;
  threads) threads ;;
  both) address; threads ;;
  *) echo "usage: ./dev sanitize [address|threads]" >&2; exit 2 ;;
esac
