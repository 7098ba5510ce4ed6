add_executable(bench-binding binding.cpp)
mir_configure_target(bench-binding)
target_link_libraries(bench-binding PRIVATE mir::loader mir::cpu-backend mir::interpreter)

if(MIR_WITH_OPENBLAS)
  add_executable(bench-gemm gemm.cpp)
  mir_configure_target(bench-gemm)
  target_link_libraries(bench-gemm PRIVATE mir::cpu-backend mir::interpreter PkgConfig::OPENBLAS)
endif()

add_executable(bench-limits limits.cpp)
mir_configure_target(bench-limits)
target_compile_options(bench-limits PRIVATE -ffp-contract=fast)
target_link_libraries(bench-limits PRIVATE mir::mir Threads::Threads)
