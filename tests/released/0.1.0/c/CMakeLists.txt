cmake_minimum_required(VERSION 3.22)
project(released_c LANGUAGES C)

find_package(mir 0.1 REQUIRED COMPONENTS c-api)
enable_testing()
set(CMAKE_C_STANDARD 99)

add_executable(from-source calls.c)
target_link_libraries(from-source PRIVATE mir::c-api)

# As good as a binary of that time: the release's own header, and the library's name then.
get_target_property(library mir::c-api LOCATION)
get_filename_component(folder ${library} DIRECTORY)
add_executable(old-binary calls.c)
target_include_directories(old-binary PRIVATE include)
target_link_libraries(old-binary PRIVATE ${folder}/libmir.so.0)

foreach(program from-source old-binary)
  add_test(NAME ${program} COMMAND ${program} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/..)
endforeach()
