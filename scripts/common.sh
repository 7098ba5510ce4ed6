# shellcheck shell=bash
# What the commands share. They run from the repository's root.

readonly BUILD="$PWD/build/release"
readonly VENV="$PWD/build/venv"
readonly ONNXRUNTIME="$PWD/build/onnxruntime"
readonly ONNXRUNTIME_HEADERS="$ONNXRUNTIME/include/onnxruntime/core/session"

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

# Installs scripts/requirements/NAME.txt into the environment $1, for each NAME that follows.
install_python_in() {
  install_packages python
  local venv=$1 name
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  for name in "${@:2}"; do
    cmp -s "scripts/requirements/$name.txt" "$venv/$name.installed" && continue
    echo "Installing the Python packages of scripts/requirements/$name.txt" >&2
    "$venv/bin/pip" install -q -r "scripts/requirements/$name.txt" >&2
    cp "scripts/requirements/$name.txt" "$venv/$name.installed"
  done
}

install_python() {
  install_python_in "$VENV" "$@"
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

# Installs the conda-forge packages that follow into the folder $1, unless it has them.
install_conda() {
  local prefix=$1 wanted=${*:2}
  [[ -f $prefix/installed && $(<"$prefix/installed") == "$wanted" ]] && return 0
  echo "Installing $wanted" >&2
  install_python conda
  "$VENV/bin/python" scripts/conda_prefix.py "$prefix" "${@:2}"
  echo "$wanted" >"$prefix/installed"
}

# Fetches onnxruntime's own library and headers, which only the stand-in and its tests need.
install_onnxruntime() {
  install_conda "$ONNXRUNTIME" 'onnxruntime-cpp ==1.24.2 *cpu*'
}
