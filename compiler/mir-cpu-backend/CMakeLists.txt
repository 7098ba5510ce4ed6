mir_add_library(cpu-backend)
target_link_libraries(mir-cpu-backend PUBLIC mir::mir PRIVATE Threads::Threads)
