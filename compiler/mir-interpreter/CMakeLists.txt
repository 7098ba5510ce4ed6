mir_add_library(interpreter)
target_link_libraries(mir-interpreter PUBLIC mir::mir)
# The columns of a product are independent, so vectorising over them changes no sum.
set_source_files_properties(src/evaluation.cpp PROPERTIES COMPILE_OPTIONS -O3)
