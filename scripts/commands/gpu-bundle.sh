# shellcheck shell=bash
# Makes build/gpu-bundle, whose prove.py tests and races on a GPU host; --rehearse also runs it emulated
if [[ $* != "" && $* != --rehearse ]]; then
  echo "usage: ./dev gpu-bundle [--rehearse]" >&2
  exit 2
fi
source scripts/cuda.sh
build_with_cuda_tests test-cuda cuda-race
install_python test

bundle="$PWD/build/gpu-bundle"
rm -rf "$bundle"
mkdir -p "$bundle/bin" "$bundle/lib"
install --strip "$BUILD/bin/test-cuda" "$BUILD/bin/cuda-race" "$bundle/bin"
# The C and C++ runtimes stay the host's, since its CUDA libraries are built against them.
ldd "$bundle"/bin/* | awk '/=> \// && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
  sort -u | xargs -r cp --dereference --target-directory "$bundle/lib"
install tests/mir-cuda-backend/bundle/prove.py "$bundle"
"$VENV/bin/python" tests/mir-cuda-backend/bundle/write_bert.py "$bundle/models"
echo "Copy $bundle ($(du -sh "$bundle" | cut -f1)) to the GPU host, and run prove.py there."

if [[ $* == --rehearse ]]; then
  install_python rehearsal
  "$BUILD/emulated-cuda/run" "$VENV/bin/python" "$bundle/prove.py" --rehearse
fi
