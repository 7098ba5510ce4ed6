mir_add_library(interpreter)
target_link_libraries(mir-interpreter PUBLIC mir::mir)
# The columns of a product are independent, so vectorising over them changes no sum.
mir_set_source_options(-O3 src/evaluation.cpp)
