mir_add_library(cpu-backend)
mir_precompile(mir-cpu-backend)
target_link_libraries(mir-cpu-backend PUBLIC mir::mir PRIVATE Threads::Threads)
mir_add_dependency_flags(-pthread)

# One body of kernels is compiled for each instruction set, and chosen at run time.
set(portable_flags -O3)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -O3 -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
foreach(set portable avx2 avx512)
  mir_set_source_options("${${set}_flags}" src/instruction_sets/${set}.cpp)
endforeach()

if(MIR_WITH_OPENBLAS)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET GLOBAL openblas)
  target_include_directories(mir-cpu-backend SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIRS})
  # An installation links it by name, so that a static program gets the archive.
  target_link_libraries(mir-cpu-backend PRIVATE
    "$<BUILD_INTERFACE:${OPENBLAS_LINK_LIBRARIES}>" "$<INSTALL_INTERFACE:${OPENBLAS_LIBRARIES}>")
  target_link_directories(mir-cpu-backend INTERFACE "$<INSTALL_INTERFACE:${OPENBLAS_LIBRARY_DIRS}>")
  mir_add_dependency_flags(${OPENBLAS_LDFLAGS})
  target_compile_definitions(mir-cpu-backend PRIVATE MIR_WITH_OPENBLAS)
endif()
