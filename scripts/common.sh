# shellcheck shell=bash
# What the commands share. They run from the repository's root.

readonly BUILD="$PWD/build/release"
readonly VENV="$PWD/build/venv"

# onnxruntime and OpenVINO report usage unless told not to.
export ORT_DISABLE_TELEMETRY=1 OPENVINO_TELEMETRY_OPTOUT=1

# Installs whichever are missing of the Debian packages in scripts/packages/NAME.txt, for each NAME.
install_packages() {
  local missing=() name package
  for name in "$@"; do
    for package in $(grep -v '^#' "scripts/packages/$name.txt"); do
      dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Installs scripts/requirements/NAME.txt into build/venv, for each NAME.
install_python() {
  install_packages python
  [[ -x $VENV/bin/pip ]] || python3 -m venv "$VENV"
  local name
  for name in "$@"; do
    cmp -s "scripts/requirements/$name.txt" "$VENV/$name.installed" && continue
    "$VENV/bin/pip" install -q -r "scripts/requirements/$name.txt" >&2
    cp "scripts/requirements/$name.txt" "$VENV/$name.installed"
  done
}

# The names of the lists that the tests need: test.txt and each test-*.txt in a folder.
test_lists() {
  basename -s .txt "$1"/test*.txt
}

configure() {
  install_packages build
  [[ -f $BUILD/build.ninja ]] || cmake --preset release >&2
}

# Builds the given targets, or all of them.
build() {
  configure
  cmake --build --preset release --parallel "${MIR_JOBS:-$(nproc)}" --target "${@:-all}" >&2
}
