# shellcheck shell=bash
# Tries MIR as a user would install it, on the model $1 or on a small one of the tests.

readonly dist=$PWD/build/dist
model=$PWD/tests/released/0.1.0/files/version-1.mir
(($# == 0)) || model=$(cd "$MIR_CALLER_DIR" && realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export MIR_CACHE_DIR=$scratch/cache

# The wheel in build/dist for a version of Python, such as 3.13.
wheel_for() {
  local minor=${1#3.}
  echo "$dist"/*-cp3$((minor < 12 ? minor : 12))-*.whl
}

try_commands() {
  "$1/onnx2mir" "$model" -o "$scratch/model.mir"
  "$1/mir" bench "$scratch/model.mir" --seconds 0
}

# Has the Python $1 install $2 into a new environment, and runs the module and the commands.
try_install() {
  local environment
  environment=$(mktemp -d -p "$scratch")
  "$1" -m venv "$environment"
  "$environment/bin/pip" install -q --disable-pip-version-check "$2"
  try_commands "$environment/bin"
  "$environment/bin/python" -I scripts/portable/try_module.py "$model"
}

# Unpacks the tarball $1 in a new place, and runs its commands.
try_tarball() {
  mkdir "$scratch/moved"
  tar -C "$scratch/moved" --strip-components=1 -xf "$1"
  try_commands "$scratch/moved/bin"
}

# Links a C program against the library that try_tarball unpacked, and runs it.
try_c_library() {
  cc scripts/portable/try_library.c -I"$scratch/moved/include" -L"$scratch/moved/lib" -lmir \
    -Wl,-rpath,"$scratch/moved/lib" -o "$scratch/client"
  "$scratch/client" "$model"
}
