find_package(Protobuf REQUIRED)
find_file(MIR_ONNX_PROTO onnx/onnx.proto PATH_SUFFIXES include REQUIRED
          DOC "ONNX's schema, from libonnx-dev or the onnx package")

# The schema is compiled under our own package name, so that a process may load ONNX's library too.
file(READ ${MIR_ONNX_PROTO} schema)
string(REGEX REPLACE "\npackage [A-Za-z_]+;" "\npackage mir.onnx.proto;" schema "${schema}")
if(NOT schema MATCHES "LITE_RUNTIME")
  string(APPEND schema "\noption optimize_for = LITE_RUNTIME;\n")
endif()
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GENERATE OUTPUT ${generated}/mir_onnx.proto CONTENT "${schema}")
add_custom_command(
  OUTPUT ${generated}/mir_onnx.pb.cc ${generated}/mir_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=. mir_onnx.proto
  DEPENDS ${generated}/mir_onnx.proto
  WORKING_DIRECTORY ${generated})

add_custom_target(mir-onnx-schema DEPENDS ${generated}/mir_onnx.pb.h)

mir_add_library(onnx-importer)
mir_precompile(mir-onnx-importer)
# Only the reading of a file walks over its weights. The rest runs once for a node.
target_compile_options(mir-onnx-importer PRIVATE $<$<CONFIG:Release>:-Os>)
mir_set_source_options($<$<CONFIG:Release>:-O2> src/reading/*.cpp)
add_dependencies(mir-onnx-importer mir-onnx-schema)
target_sources(mir-onnx-importer PRIVATE ${generated}/mir_onnx.pb.cc)
target_include_directories(mir-onnx-importer SYSTEM PRIVATE ${generated})
target_link_libraries(mir-onnx-importer PUBLIC mir::mir PRIVATE mir::interpreter
  $<BUILD_INTERFACE:protobuf::libprotobuf-lite> $<INSTALL_INTERFACE:mir::protobuf>)
cmake_path(GET Protobuf_LITE_LIBRARY PARENT_PATH protobuf_folder)
mir_add_dependency_flags(-L${protobuf_folder} -lprotobuf-lite)
