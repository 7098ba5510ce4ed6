mir_add_library(c-api SHARED)
mir_hide_static_libraries(mir-c-api)
target_link_libraries(mir-c-api PRIVATE mir::loader)
target_compile_definitions(mir-c-api PRIVATE MIR_VERSION="${PROJECT_VERSION}")
set_target_properties(mir-c-api PROPERTIES
  OUTPUT_NAME mir VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  CXX_VISIBILITY_PRESET hidden INTERFACE_COMPILE_FEATURES "")
