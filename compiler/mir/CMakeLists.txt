mir_add_library(mir)
