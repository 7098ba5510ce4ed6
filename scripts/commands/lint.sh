# shellcheck shell=bash
# Checks formatting, clang-tidy, ruff and mypy on the given files, or on all
install_packages build lint $(test_lists scripts/packages)
install_python lint $(test_lists scripts/requirements)
cmake --preset release >&2
# A release that has its checksums is frozen, so nothing that is found in it could be mended.
mapfile -t frozen < <(dirname tests/released/*/SHA256SUMS)
files="$(git ls-files --cached --others --exclude-standard -- "${@:-.}" "${frozen[@]/#/:!}")"
# A misspelt name would otherwise pass, with nothing checked.
git ls-files --cached --others --exclude-standard --error-unmatch -- "${@:-.}" >/dev/null

matching() { grep -E "$1" <<<"$files" || true; }

matching '\.(c|cpp|h|cuh)$' | xargs -r clang-format --dry-run --Werror
matching '\.pyi?$' | xargs -r "$VENV/bin/ruff" check --quiet
matching '\.pyi?$' | xargs -r "$VENV/bin/ruff" format --check --quiet
# Scripts in different folders may share a name, so mypy takes one folder at a time.
matching '\.py$' | { grep -v '^tests/' || true; } | xargs -r dirname | sort -u |
  xargs -r -n 1 "$VENV/bin/mypy" --no-error-summary

build mir-onnx-schema
sources="$(matching '\.cpp$')"
if [[ ! -x $BUILD/emulated-cuda/run ]]; then
  echo "There is no CUDA Toolkit, so clang-tidy leaves out the sources that need its headers." >&2
  sources="$(grep -vE '^(compiler/mir-cuda-backend/src|tests/mir-cuda-backend)/' <<<"$sources" || true)"
elif ! grep -q /src/cudnn/ "$BUILD/compile_commands.json"; then
  echo "There are no headers of cuDNN, so clang-tidy leaves out the sources that need them." >&2
  sources="$(grep -vE '/src/cudnn[/.]' <<<"$sources" || true)"
fi
if ! grep -q /mir-stand-in/ "$BUILD/compile_commands.json"; then
  echo "Until ./dev stand-in has fetched onnxruntime's headers, clang-tidy leaves out the sources that need them." >&2
  sources="$(grep -v /mir-stand-in/ <<<"$sources" || true)"
fi
# Clang can't read GCC's precompiled headers, and they would hide a missing #include.
mkdir -p "$BUILD/lint"
sed -E 's/ -Winvalid-pch -include [^ ]*cmake_pch\.hxx//' "$BUILD/compile_commands.json" \
  >"$BUILD/lint/compile_commands.json"
echo "$sources" | xargs -r -n 1 -P "${MIR_JOBS:-$(nproc)}" \
  clang-tidy -p "$BUILD/lint" --quiet --extra-arg=-Wno-unknown-warning-option \
  2> >(grep -v 'warnings\? generated' >&2)
