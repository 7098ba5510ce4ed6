find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

file(GLOB common_sources CONFIGURE_DEPENDS src/common/*.cpp)
add_library(mir-tools-common STATIC ${common_sources})
mir_configure_target(mir-tools-common)
target_include_directories(mir-tools-common PUBLIC src)
target_compile_definitions(mir-tools-common PRIVATE MIR_VERSION="${PROJECT_VERSION}")
target_link_libraries(mir-tools-common
  PUBLIC mir::loader mir::interpreter nlohmann_json::nlohmann_json
  PRIVATE CLI11::CLI11 PkgConfig::LIBZIP)

foreach(tool mir onnx2mir)
  file(GLOB sources CONFIGURE_DEPENDS src/${tool}/*.cpp)
  add_executable(${tool}-tool ${sources})
  set_target_properties(${tool}-tool PROPERTIES OUTPUT_NAME ${tool})
  mir_configure_target(${tool}-tool)
  target_link_libraries(${tool}-tool PRIVATE mir-tools-common)
  if(MIR_INSTALL)
    install(TARGETS ${tool}-tool)
  endif()
endforeach()
