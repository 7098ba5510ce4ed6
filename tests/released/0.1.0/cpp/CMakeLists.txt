cmake_minimum_required(VERSION 3.22)
project(released_cpp LANGUAGES CXX)

find_package(mir 0.1 REQUIRED COMPONENTS
  mir interpreter onnx-importer cpu-backend cuda-backend loader testing)
find_package(GTest REQUIRED)
enable_testing()

# The program `name`, linked with the other arguments. It runs in the release's folder.
function(add_program name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/..)
endfunction()

add_program(graphs mir::mir mir::interpreter)
add_program(programs mir::mir mir::interpreter mir::onnx-importer mir::cpu-backend mir::cuda-backend)
add_program(sessions mir::loader mir::interpreter)
add_program(backends mir::loader mir::interpreter)
add_program(testing mir::testing GTest::gmock_main)
