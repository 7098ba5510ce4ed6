# shellcheck shell=bash
# Fills $MIR_PORTABLE with compilers for glibc 2.28, and with static libraries that they built.
# The libraries are the distribution's, from source, so a package has the versions that the tests ran on.

readonly COMPILERS=$MIR_PORTABLE/compilers LIBRARIES=$MIR_PORTABLE/libraries
readonly TOOLCHAIN=$PWD/scripts/portable/toolchain.cmake

# Unpacks the source packages that follow into the folder $1, and leaves the system's lists alone.
fetch_sources() (
  mkdir -p "$1/lists/partial"
  cd "$1" || exit
  # shellcheck disable=SC2016
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
    sort -u >sources.list
  local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$1" -o Dir::State::Lists="$1/lists"
    -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=-)
  "${apt[@]}" update
  "${apt[@]}" source "${@:2}" >/dev/null
)

# Builds the target $2 of the source folder $1, with the settings that follow.
build_library() {
  echo "Building $(basename "$1")" >&2
  cmake -G Ninja -S "$1" -B "$1/built" --toolchain "$TOOLCHAIN" -Wno-dev --no-warn-unused-cli --log-level=ERROR \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE="-O2 -DNDEBUG -ffile-prefix-map=$1=." \
    -DBUILD_SHARED_LIBS=OFF -DCMAKE_INSTALL_PREFIX="$LIBRARIES" -DCMAKE_INSTALL_LIBDIR=lib "${@:3}" >/dev/null
  cmake --build "$1/built" --target "$2" >/dev/null
}

build_libraries() {
  local sources=$MIR_PORTABLE/sources package
  rm -rf "$sources" "$LIBRARIES"
  mkdir -p "$LIBRARIES"/{include,lib,share/cmake,licenses}
  fetch_sources "$sources" fmtlib libzip protobuf

  # Only these of the system's headers may be seen, as the others are for a newer glibc.
  cp -r /usr/include/{CLI,nlohmann,xxhash.h,google} "$COMPILERS"/include/z{lib,conf}.h "$LIBRARIES/include"
  cp -r /usr/share/cmake/{CLI11,nlohmann_json} "$LIBRARIES/share/cmake"
  cp "$COMPILERS/lib/libz.a" "$LIBRARIES/lib"

  build_library "$sources"/fmtlib-*/ install -DFMT_{DOC,TEST}=OFF
  build_library "$sources"/libzip-*/ install -DBUILD_{TOOLS,REGRESS,EXAMPLES,DOC}=OFF \
    -DENABLE_{GNUTLS,MBEDTLS,OPENSSL,BZIP2,LZMA,ZSTD}=OFF
  build_library "$sources"/protobuf-*/ libprotobuf-lite -Dprotobuf_{BUILD_TESTS,WITH_ZLIB}=OFF
  cp "$sources"/protobuf-*/built/libprotobuf-lite.a "$LIBRARIES/lib"

  for package in lib{fmt,cli11,zip,xxhash,protobuf,onnx}-dev nlohmann-json3-dev zlib1g-dev; do
    cp "/usr/share/doc/$package/copyright" "$LIBRARIES/licenses/${package%-dev}.txt"
  done
  rm -rf "$sources"
}

install_conda "$COMPILERS" 'gxx_impl_linux-64 ==12.4.0' 'sysroot_linux-64 ==2.28' zlib
# They would have each program look for libraries in this folder, on whatever machine it runs.
sed -i -E 's/-rpath [^ }]+//' "$COMPILERS"/lib/gcc/*/*/specs
if ! cmp -s "${BASH_SOURCE[0]}" "$LIBRARIES/installed"; then
  build_libraries
  cp "${BASH_SOURCE[0]}" "$LIBRARIES/installed"
fi
