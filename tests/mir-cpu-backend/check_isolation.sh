#!/bin/sh
# Fails if the library's AVX objects define any function but their entry points.
set -eu
symbols=$(nm --print-file-name --defined-only --extern-only --demangle "$1" | grep -E ':(avx2|avx512)\.cpp\.o:' || true)
if [ "$(uname -m)" = x86_64 ]; then echo "$symbols" | grep -q 'avx2Simd()'; fi
! echo "$symbols" | grep -E ' [TW] ' | grep -v 'Simd()$'
