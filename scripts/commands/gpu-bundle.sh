# shellcheck shell=bash
# Makes build/gpu-bundle, whose prove.py tests and races on a GPU host; --rehearse also runs it emulated
if [[ $* != "" && $* != --rehearse ]]; then
  echo "usage: ./dev gpu-bundle [--rehearse]" >&2
  exit 2
fi
source scripts/cuda.sh
build_with_cuda_tests test-cuda cuda-race mir-without-openblas mir-cuda-emulator
install_python test

bundle="$PWD/build/gpu-bundle"
rm -rf "$bundle"
mkdir -p "$bundle/bin" "$bundle/lib"
install --strip "$BUILD/bin/test-cuda" "$BUILD/bin/cuda-race" "$bundle/bin"
install --strip "$BUILD/bin/mir-without-openblas" "$bundle/bin/mir"
# The C and C++ runtimes stay the host's, since its CUDA libraries are built against them.
ldd "$bundle"/bin/* | awk '/=> \// && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
  sort -u | xargs -r cp --dereference --target-directory "$bundle/lib"
scripts=tests/mir-cuda-backend/bundle
install "$scripts"/{prove,race_model,torch_models}.py "$bundle"
"$VENV/bin/python" "$scripts/write_models.py" "$bundle/models"
outside="$(sed -n "s/^MIR_ACCEPTANCE:[A-Z]*=//p" "$BUILD/CMakeCache.txt")"
if [[ -d $outside ]]; then
  mkdir "$bundle/cases"
  cp -r "$outside"/cases/{correctness,fusion,models,reports} "$bundle/cases"
  chmod -R u+w "$bundle/cases"
  # These expect a CPU's float32 sums. On a GPU, float16 stays float16.
  rm -rf "$bundle"/cases/reports/float16_*_65504
fi
if (($(du -sm "$bundle" | cut -f1) >= 64)); then
  echo "error: the bundle has outgrown 64 MiB" >&2
  exit 1
fi
echo "Copy $bundle ($(du -sh "$bundle" | cut -f1)) to the GPU host, and run prove.py there."

if [[ $* == --rehearse ]]; then
  install_python rehearsal
  "$BUILD/emulated-cuda/run" "$VENV/bin/python" "$scripts/rehearse.py" "$bundle"
fi
