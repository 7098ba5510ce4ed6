# Four ways to extend MIR from outside its tree. It builds as examples/embed does, or fetches MIR
# itself if MIR_GIT_URL is set.
cmake_minimum_required(VERSION 3.22)
project(extend LANGUAGES CXX)

if(MIR_GIT_URL)
  include(FetchContent)
  set(MIR_GIT_TAG main CACHE STRING "The branch, tag or commit to fetch")
  FetchContent_Declare(mir GIT_REPOSITORY ${MIR_GIT_URL} GIT_TAG ${MIR_GIT_TAG})
  FetchContent_MakeAvailable(mir)
else()
  find_package(mir 0.1 REQUIRED)
endif()

foreach(example build_graph add_rule)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE mir::mir mir::interpreter)
endforeach()

# These two need protobuf to be installed.
if(TARGET mir::loader)
  foreach(example add_converter add_backend)
    add_executable(${example} ${example}.cpp)
    target_link_libraries(${example} PRIVATE mir::loader)
  endforeach()
endif()
