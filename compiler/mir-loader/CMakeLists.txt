mir_add_library(loader)
target_link_libraries(mir-loader PUBLIC mir::mir mir::onnx-importer
  PRIVATE mir::interpreter mir::cpu-backend mir::cuda-backend)
