# Each target feeds one reader. With MIR_FUZZ they are libFuzzer programs; otherwise they run the
# files that they are given, which keeps them building and replays a finding with any compiler.
option(MIR_FUZZ "Link the fuzz targets with libFuzzer" OFF)

add_library(fuzz-support STATIC exercise.cpp mutation.cpp
  ${PROJECT_SOURCE_DIR}/compiler/mir-tools/src/common/npy.cpp)
mir_configure_target(fuzz-support)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)
target_include_directories(fuzz-support PUBLIC ${PROJECT_SOURCE_DIR}/compiler/mir-tools/src)
target_link_libraries(fuzz-support PUBLIC mir::onnx-importer mir::interpreter PkgConfig::LIBZIP)
if(MIR_FUZZ)
  target_link_options(fuzz-support PUBLIC -fsanitize=fuzzer)
else()
  target_sources(fuzz-support PRIVATE replay.cpp)
endif()

foreach(reader onnx binary text npy)
  add_executable(fuzz-${reader} ${reader}.cpp)
  mir_configure_target(fuzz-${reader})
  target_link_libraries(fuzz-${reader} PRIVATE fuzz-support)
endforeach()

mir_add_pytest(fuzz .)
