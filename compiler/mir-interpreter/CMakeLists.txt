mir_add_library(interpreter)
target_link_libraries(mir-interpreter PUBLIC mir::mir)
