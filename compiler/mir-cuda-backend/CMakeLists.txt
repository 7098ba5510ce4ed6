option(MIR_WITH_CUDA "Build the CUDA backend if the CUDA Toolkit's headers are found" ON)
if(MIR_WITH_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()

mir_add_library(cuda-backend)
mir_precompile(mir-cuda-backend)
target_link_libraries(mir-cuda-backend PUBLIC mir::mir PRIVATE ${CMAKE_DL_LIBS})
mir_add_dependency_flags(-l${CMAKE_DL_LIBS})

if(NOT MIR_WITH_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "No CUDA Toolkit: the CUDA backend will refuse to start")
  set_property(TARGET mir-cuda-backend PROPERTY SOURCES without_toolkit.cpp src/runtime/packages.cpp)
  return()
endif()

# Only headers are needed. The libraries are loaded when a backend is created.
target_include_directories(mir-cuda-backend SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_property(TARGET mir-cuda-backend PROPERTY MIR_CUDA_HEADERS ${CUDAToolkit_INCLUDE_DIRS})

# cuDNN is no part of the Toolkit. Version 9.13 brought its fused attention as one operation.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${CUDAToolkit_INCLUDE_DIRS})
check_cxx_source_compiles("#include <cudnn.h>
  int main() { return CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR; }" MIR_HAS_CUDNN)
if(NOT MIR_HAS_CUDNN)
  message(STATUS "No headers of cuDNN 9.13 or later: the CUDA backend will do without it")
  get_target_property(sources mir-cuda-backend SOURCES)
  list(FILTER sources EXCLUDE REGEX "/src/cudnn/[^/]*$")
  set_property(TARGET mir-cuda-backend PROPERTY SOURCES ${sources} without_cudnn.cpp)
endif()

# The kernels' text becomes rows of a table in codegen/source.cpp.
file(GLOB device_files CONFIGURE_DEPENDS device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_files})
set(rows "")
foreach(file ${device_files})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND rows "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/device_files.inc CONTENT "@rows@" @ONLY)
target_include_directories(mir-cuda-backend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
