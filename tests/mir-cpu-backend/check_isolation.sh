#!/bin/sh
# Fails if the library's AVX objects define any function but their entry points.
set -eu
[ "$(uname -m)" = x86_64 ] || exit 0
functions=$(nm --print-file-name --defined-only --extern-only --demangle "$1" |
  grep -E ':(avx2|avx512)\.cpp\.o:.* [TW] ' | sed -E 's/.* [TW] //')
echo "$functions"
[ "$functions" = "mir::cpu::avx2InstructionSet()
mir::cpu::avx512InstructionSet()" ]
