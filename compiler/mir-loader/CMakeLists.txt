mir_add_library(loader)
target_link_libraries(mir-loader PUBLIC mir::mir mir::onnx-importer
  PRIVATE mir::interpreter mir::cpu-backend $<TARGET_NAME_IF_EXISTS:mir-cuda-backend>)
