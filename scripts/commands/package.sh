# shellcheck shell=bash
# Builds manylinux wheels and a tarball of the commands and the C library into build/dist, and runs MODEL on each
install_packages build package
install_python package
export MIR_PORTABLE=$PWD/build/portable CMAKE_BUILD_PARALLEL_LEVEL="${MIR_JOBS:-$(nproc)}"
source scripts/portable/prepare.sh
source scripts/portable/trials.sh "$@"
# All share one build folder, so that only the module is compiled again for each Python.
readonly objects=$MIR_PORTABLE/objects

build_wheel() {
  local python=$MIR_PORTABLE/python-$1
  install_conda "$python" "python $1.* *_cpython" pip
  echo "Building the wheel for Python $1" >&2
  "$python/bin/python" -m pip install -q --root-user-action ignore scikit-build-core nanobind
  cp "$python/lib/python$1"/site-packages/nanobind-*/licenses/LICENSE "$LIBRARIES/licenses/nanobind.txt"
  rm -rf "$scratch/wheel"
  PKG_CONFIG_LIBDIR=$LIBRARIES/lib/pkgconfig "$python/bin/python" -m pip wheel --verbose --no-deps \
    --no-build-isolation --wheel-dir "$scratch/wheel" -C build-dir="$objects" \
    -C cmake.define.CMAKE_TOOLCHAIN_FILE="$TOOLCHAIN" -C cmake.define.MIR_ONNXRUNTIME_HEADERS="$headers" \
    -C cmake.define.MIR_BUNDLED_LICENSES="$LIBRARIES/licenses" . >&2
  # It refuses a wheel that needs more than that tag promises.
  PATH=$VENV/bin:$PATH auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
    --wheel-dir "$dist" "$scratch"/wheel/*.whl
}

build_tarball() {
  cmake --build "$objects" --target mir-c-api ${headers:+mir-stand-in} >&2
  local version name
  version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$objects/CMakeCache.txt")
  name=mir-$version-linux-x86_64
  local root=$scratch/$name
  mkdir -p "$root"/{bin,lib}
  cp "$objects"/bin/{mir,onnx2mir} "$root/bin"
  cp -P "$objects"/compiler/mir-c-api/libmir.so* "$root/lib"
  [[ -z $headers ]] || cp -rP "$objects/lib/mir" "$root/lib"
  find "$root" -type f -exec strip --strip-unneeded {} +
  if find "$root" -type f -exec readelf -d {} + | grep -E 'R(UN)?PATH'; then
    echo "A binary names a folder of this machine" >&2
    exit 1
  fi
  cp -r compiler/mir-c-api/include LICENSE "$LIBRARIES/licenses" "$root"
  tar -C "$scratch" --owner=0 --group=0 -czf "$dist/$name.tar.gz" "$name"
}

# The stand-in comes along once ./dev stand-in has fetched its header.
headers=
[[ ! -d $ONNXRUNTIME_HEADERS ]] || headers=$ONNXRUNTIME_HEADERS
rm -rf "$dist"
for version in 3.10 3.11 3.12; do build_wheel "$version"; done
build_tarball

if oversized=$(find "$dist" -name '*.whl' -size +10000000c | grep .); then
  echo "Over 10 MB: $oversized" >&2
  exit 1
fi
install_conda "$MIR_PORTABLE/python-3.14" "python 3.14.* *_cp314" pip
for version in 3.10 3.11 3.12 3.14; do
  try_install "$MIR_PORTABLE/python-$version/bin/python" "$(wheel_for "$version")"
done
try_tarball "$dist"/*.tar.gz
try_c_library
ls -l "$dist"
