add_subdirectory(emulator)
if(NOT TARGET mir-cuda-emulator)
  return()
endif()
get_target_property(cuda_headers mir-cuda-backend MIR_CUDA_HEADERS)
set(emulated ${PROJECT_BINARY_DIR}/emulated-cuda)

# On a GPU host it runs as it is; here it runs under the stand-in.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(test-cuda ${sources})
mir_configure_target(test-cuda)
mir_precompile(test-cuda <gmock/gmock.h>)
target_compile_options(test-cuda PRIVATE -O0)
target_include_directories(test-cuda PRIVATE ${PROJECT_SOURCE_DIR}/compiler/mir-cuda-backend/src)
target_include_directories(test-cuda SYSTEM PRIVATE ${cuda_headers})
target_link_libraries(test-cuda PRIVATE mir-test-support GTest::gtest_main mir::cuda-backend)
add_dependencies(test-cuda mir-cuda-emulator)

add_executable(cuda-race bundle/race.cpp)
mir_configure_target(cuda-race)
target_include_directories(cuda-race PRIVATE ${PROJECT_SOURCE_DIR}/compiler/mir-cuda-backend/src)
target_include_directories(cuda-race SYSTEM PRIVATE ${cuda_headers})
target_link_libraries(cuda-race PRIVATE mir::loader mir::interpreter mir::cuda-backend)

# The `mir` of the GPU bundle. Its own copy of the one file that calls OpenBLAS does without it.
set(cpu_sources ${PROJECT_SOURCE_DIR}/compiler/mir-cpu-backend/src)
add_executable(mir-without-openblas $<TARGET_OBJECTS:mir-tool> ${cpu_sources}/products/wide_gemm.cpp)
mir_configure_target(mir-without-openblas)
set_target_properties(mir-without-openblas PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(mir-without-openblas PRIVATE ${cpu_sources})
target_link_libraries(mir-without-openblas PRIVATE mir-tools-common mir::testing)
target_link_options(mir-without-openblas PRIVATE -Wl,--as-needed)

# The stand-in records each kernel that these tests generate, and the real NVRTC then compiles them.
add_test(NAME cuda-forget-kernels COMMAND ${CMAKE_COMMAND} -E rm -rf ${emulated}/kernels)
add_test(NAME cuda COMMAND ${emulated}/run $<TARGET_FILE:test-cuda> --gtest_brief=1)
mir_add_pytest(cuda-cases .)
add_test(NAME cuda-nvrtc COMMAND ${MIR_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/compile_kernels.py
         nvrtc ${emulated}/kernels)
set_property(TEST cuda cuda-cases APPEND PROPERTY ENVIRONMENT
             MIR_EMULATED_CUDA_RECORD=${emulated}/kernels)
set_tests_properties(cuda-forget-kernels PROPERTIES FIXTURES_SETUP no-cuda-kernels)
set_tests_properties(cuda cuda-cases PROPERTIES
                     FIXTURES_REQUIRED no-cuda-kernels FIXTURES_SETUP cuda-kernels)
set_tests_properties(cuda-nvrtc PROPERTIES FIXTURES_REQUIRED cuda-kernels)
