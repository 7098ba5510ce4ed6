find_package(nlohmann_json REQUIRED)

mir_add_library(loader)
mir_precompile(mir-loader)
target_link_libraries(mir-loader PUBLIC mir::mir mir::onnx-importer
  PRIVATE mir::interpreter mir::cpu-backend mir::cuda-backend
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
