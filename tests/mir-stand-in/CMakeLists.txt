# `./dev stand-in test` runs these, since they need the real library and sherpa-onnx.
if(NOT TARGET mir-stand-in)
  return()
endif()
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

# A client of the real library. It has a RUNPATH, which LD_LIBRARY_PATH comes before.
find_library(MIR_REAL_ONNXRUNTIME onnxruntime REQUIRED NO_DEFAULT_PATH
  PATHS ${MIR_ONNXRUNTIME_HEADERS}/../../../../lib)
add_executable(mir-stand-in-client EXCLUDE_FROM_ALL client.cpp)
mir_configure_target(mir-stand-in-client)
target_include_directories(mir-stand-in-client SYSTEM PRIVATE ${MIR_ONNXRUNTIME_HEADERS})
target_compile_options(mir-stand-in-client PRIVATE -O0 ${sanitizers})
target_link_options(mir-stand-in-client PRIVATE ${sanitizers}
  LINKER:--enable-new-dtags LINKER:--allow-shlib-undefined)
target_link_libraries(mir-stand-in-client PRIVATE ${MIR_REAL_ONNXRUNTIME})

add_library(mir-stand-in-sanitized SHARED EXCLUDE_FROM_ALL)
foreach(property SOURCES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS LINK_LIBRARIES LINK_OPTIONS)
  get_target_property(value mir-stand-in ${property})
  set_property(TARGET mir-stand-in-sanitized PROPERTY ${property} ${value})
endforeach()
target_compile_options(mir-stand-in-sanitized PRIVATE -O0 ${sanitizers})
target_link_options(mir-stand-in-sanitized PRIVATE ${sanitizers})
set_target_properties(mir-stand-in-sanitized PROPERTIES OUTPUT_NAME onnxruntime SUFFIX .so.1
  EXPORT_COMPILE_COMMANDS OFF LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sanitized-stand-in)
