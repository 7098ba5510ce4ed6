find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(mir-test-support STATIC ${support_sources})
mir_configure_target(mir-test-support)
target_include_directories(mir-test-support PUBLIC .)
target_link_libraries(mir-test-support PUBLIC mir::mir mir::interpreter GTest::gmock GTest::gtest)

# The test `name`, from the C++ files of FOLDERS (by default the current one), linked with LIBRARIES.
function(mir_add_gtest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LIBRARIES")
  set(patterns *.cpp)
  if(arg_FOLDERS)
    list(TRANSFORM arg_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_executable(test-${name} ${sources})
  mir_configure_target(test-${name})
  # Tests spend their time in the libraries, and compile twice as fast this way.
  target_compile_options(test-${name} PRIVATE -O0)
  list(LENGTH sources count)
  if(count GREATER 4)
    mir_precompile(test-${name} <gmock/gmock.h>)
  endif()
  target_link_libraries(test-${name} PRIVATE mir-test-support GTest::gtest_main ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND test-${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "MIR_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
endfunction()

set(MIR_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python
    CACHE FILEPATH "A Python that has scripts/requirements/test*.txt")
set(MIR_ACCEPTANCE ${PROJECT_SOURCE_DIR}/../shared
    CACHE PATH "Outside cases and their judge, which are run too if the folder exists")
if(NOT IS_DIRECTORY "${MIR_ACCEPTANCE}")
  message(STATUS "There is no ${MIR_ACCEPTANCE}, so the tests of outside cases will be skipped")
endif()

# The test `name`, which runs pytest on `folder` with any further arguments. MIR_BIN says where the
# tools are.
function(mir_add_pytest name folder)
  add_test(NAME ${name} COMMAND ${MIR_PYTHON} -m pytest -q -p no:cacheprovider
           ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "MIR_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache;MIR_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};MIR_ACCEPTANCE=${MIR_ACCEPTANCE};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support")
endfunction()

# Each part of compiler/ has a folder of the same name here.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
