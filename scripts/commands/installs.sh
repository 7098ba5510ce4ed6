# shellcheck shell=bash
# Tries build/dist in a clean Debian root, and pip's git install and FetchContent on the last commit (slow); or one: root, git, cmake
ways=("$@")
((${#ways[@]})) || ways=(root git cmake)
set --
source scripts/portable/trials.sh
export CMAKE_BUILD_PARALLEL_LEVEL="${MIR_JOBS:-$(nproc)}"
repository="file://$PWD"
commit=$(git rev-parse HEAD)

try_root() {
  [[ -d $dist ]] || ./dev package
  source scripts/clean_root.sh
  make_root python3-venv
  "${as_root[@]}" cp -r --parents build/dist "$root/root/mir"
  # shellcheck disable=SC2016
  run_in_root 'set -e
    source scripts/portable/trials.sh
    try_install python3 "$(wheel_for 3.11)"
    try_tarball "$dist"/*.tar.gz'
}

try_git() {
  install_packages build python
  try_install python3 "git+$repository@$commit"
}

try_cmake() {
  install_packages build test-embed
  cmake -G Ninja -S examples/extend -B "$scratch/fetched" -DMIR_GIT_URL="$repository" \
    -DMIR_GIT_TAG="$commit" >&2
  cmake --build "$scratch/fetched" --target add_backend >&2
  "$scratch/fetched/add_backend"
}

for way in "${ways[@]}"; do "try_$way"; done
