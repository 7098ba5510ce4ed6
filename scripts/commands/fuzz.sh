# shellcheck shell=bash
# Fuzzes each reader for SECONDS (900), or only those named after it: onnx, binary, text, npy
seconds="${1:-900}"
readers=("${@:2}")
((${#readers[@]})) || readers=(onnx binary text npy)
readonly FUZZ="$PWD/build/fuzz"

install_packages build clang
install_python test
build mir-tool onnx2mir-tool
cmake --preset fuzz >&2
cmake --build --preset fuzz --parallel "${MIR_JOBS:-$(nproc)}" --target "${readers[@]/#/fuzz-}" >&2
[[ -d $FUZZ/seeds ]] ||
  PYTHONPATH=tests/support MIR_BIN="$BUILD/bin" "$VENV/bin/python" tests/system/fuzz/seeds.py "$FUZZ/seeds"

# Recording where each block was allocated costs a fifth of the time; a replay shows it.
export ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=32 UBSAN_OPTIONS=print_stacktrace=1
# The corpus grows from run to run. A finding stops the command, and is left in build/fuzz/findings.
for reader in "${readers[@]}"; do
  mkdir -p "$FUZZ/corpus/$reader" "$FUZZ/findings"
  "$FUZZ/bin/fuzz-$reader" -max_total_time="$seconds" -max_len=8192 -timeout=60 \
    -artifact_prefix="$FUZZ/findings/$reader-" "$FUZZ/corpus/$reader" "$FUZZ/seeds/$reader"
done
