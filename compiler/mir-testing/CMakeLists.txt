find_package(nlohmann_json REQUIRED)

mir_add_library(testing)
mir_precompile(mir-testing)
target_link_libraries(mir-testing PUBLIC mir::loader
  PRIVATE mir::interpreter $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
