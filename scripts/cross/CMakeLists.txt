# The CPU backend and its tests, for a cross compiler that has no libraries of its target.
cmake_minimum_required(VERSION 3.22)
project(mir-cross VERSION 0.1.0 LANGUAGES CXX)
get_filename_component(root ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)

# These headers suit any target. They are copied, because the host's others must stay out of sight.
file(COPY /usr/include/fmt /usr/include/xxhash.h DESTINATION portable)
set(MIR_XXHASH_INCLUDE_DIR ${PROJECT_BINARY_DIR}/portable)
add_library(fmt::fmt INTERFACE IMPORTED)
target_include_directories(fmt::fmt INTERFACE ${PROJECT_BINARY_DIR}/portable)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
find_package(Threads REQUIRED)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)

include(${root}/cmake/targets.cmake)
foreach(library mir mir-interpreter mir-cpu-backend)
  add_subdirectory(${root}/compiler/${library} ${library})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS ${root}/tests/mir-cpu-backend/*.cpp ${root}/tests/support/*.cpp)
add_executable(test-cpu ${sources})
mir_configure_target(test-cpu)
target_compile_options(test-cpu PRIVATE -O0 -Wno-psabi)
set_source_files_properties(${root}/tests/mir-cpu-backend/wide_vectors.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(test-cpu PRIVATE ${root}/tests ${root}/compiler/mir-cpu-backend/src)
target_link_libraries(test-cpu PRIVATE mir::cpu-backend mir::interpreter gmock_main)
