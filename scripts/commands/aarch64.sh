# shellcheck shell=bash
# Cross-compiles the CPU backend for aarch64, and runs its tests under qemu
install_packages build aarch64
cmake -S scripts/cross -B build/aarch64 -G Ninja -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_FLAGS=-O1 -DMIR_WERROR=ON \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ >&2
cmake --build build/aarch64 --parallel "${MIR_JOBS:-$(nproc)}" >&2
MIR_CACHE_DIR="$PWD/build/aarch64/cache" \
  qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/test-cpu --gtest_brief=1
