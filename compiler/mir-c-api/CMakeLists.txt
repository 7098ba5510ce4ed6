mir_add_library(c-api SHARED)
mir_export_only(mir-c-api exports.map)
target_link_libraries(mir-c-api PRIVATE mir::loader)
target_compile_definitions(mir-c-api PRIVATE MIR_VERSION="${PROJECT_VERSION}")
set_target_properties(mir-c-api PROPERTIES
  OUTPUT_NAME mir VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  CXX_VISIBILITY_PRESET hidden INTERFACE_COMPILE_FEATURES "")

# The same functions as libmir.a, for static programs.
add_library(mir-c-api-static STATIC $<TARGET_OBJECTS:mir-c-api>)
add_library(mir::c-api-static ALIAS mir-c-api-static)
target_include_directories(mir-c-api-static
  INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(mir-c-api-static PRIVATE mir::loader "$<INSTALL_INTERFACE:${MIR_CXX_RUNTIME}>")
set_target_properties(mir-c-api-static PROPERTIES OUTPUT_NAME mir LINKER_LANGUAGE CXX)
mir_install_library(c-api-static)
