set(header ${MIR_ONNXRUNTIME_HEADERS}/onnxruntime_c_api.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})

# The name of each function pointer in the header, so that one that is not served can say which it is.
file(READ ${header} text)
string(REGEX REPLACE "ORT_CLASS_RELEASE\\(" "ORT_API_CALL* Release" text "${text}")
string(REGEX MATCHALL "(ORT_API2_STATUS\\(|ORT_API_T\\([^,]+, |ORT_API_CALL\\* ?)[A-Za-z0-9_]+" entries "${text}")
list(TRANSFORM entries REPLACE "^.*[ (*]([A-Za-z0-9_]+)$" "MIR_ENTRY(\\1)")
list(REMOVE_DUPLICATES entries)
list(JOIN entries "\n" entries)
file(CONFIGURE OUTPUT entries.inc CONTENT "${entries}\n")

# A client starts only if the library declares the release that it was linked against. The functions
# belong to none of these, and so serve all.
set(releases "")
foreach(minor RANGE 10 60)
  foreach(patch RANGE 9)
    string(APPEND releases "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT releases.map CONTENT "${releases}")

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mir-stand-in SHARED ${sources})
mir_configure_target(mir-stand-in)
mir_hide_static_libraries(mir-stand-in)
target_include_directories(mir-stand-in SYSTEM
  PRIVATE ${MIR_ONNXRUNTIME_HEADERS} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(mir-stand-in PRIVATE MIR_VERSION="${PROJECT_VERSION}")
target_link_libraries(mir-stand-in PRIVATE mir::loader)
target_link_options(mir-stand-in PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/releases.map LINKER:-Bsymbolic)

# In a folder of its own, it never shadows the real library by accident.
set(folder lib/mir/onnxruntime)
set_target_properties(mir-stand-in PROPERTIES OUTPUT_NAME onnxruntime CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
add_custom_command(TARGET mir-stand-in POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
  libonnxruntime.so ${PROJECT_BINARY_DIR}/${folder}/libonnxruntime.so.1)
if(MIR_INSTALL)
  install(TARGETS mir-stand-in LIBRARY DESTINATION ${folder})
  install(FILES ${PROJECT_BINARY_DIR}/${folder}/libonnxruntime.so.1 DESTINATION ${folder})
endif()
