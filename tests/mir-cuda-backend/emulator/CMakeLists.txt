# A stand-in for the CUDA driver, NVRTC, cuBLAS and cuDNN, for tests alone. It is never installed.
get_target_property(cuda_headers mir-cuda-backend MIR_CUDA_HEADERS)
find_package(Boost QUIET COMPONENTS context)
if(NOT cuda_headers OR NOT Boost_FOUND)
  message(STATUS "The CUDA tests need the CUDA Toolkit and Boost.Context, and are left out")
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/emulated-cuda)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mir-cuda-emulator MODULE ${sources})
mir_configure_target(mir-cuda-emulator)
set_target_properties(mir-cuda-emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(mir-cuda-emulator SYSTEM PRIVATE ${cuda_headers})
target_link_libraries(mir-cuda-emulator PRIVATE mir::mir Boost::context ${CMAKE_DL_LIBS})
target_link_options(mir-cuda-emulator PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic)

file(READ src/module_abi.h abi)
file(READ src/builtins.cuh builtins)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/module_abi.h src/builtins.cuh)
file(CONFIGURE OUTPUT generated/builtins.inc CONTENT "R\"cuh(@abi@@builtins@)cuh\"" @ONLY)
target_include_directories(mir-cuda-emulator PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# The dynamic loader finds it under each library's name, so the backend needs no hook.
file(MAKE_DIRECTORY ${folder})
foreach(name cuda.so.1 nvrtc.so.12 nvrtc.so.13 cublas.so.12 cublas.so.13 cublasLt.so.12
             cublasLt.so.13 cudnn.so.9)
  file(CREATE_LINK libmir-cuda-emulator.so ${folder}/lib${name} SYMBOLIC)
endforeach()
file(COPY_FILE run ${folder}/run)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS run)
