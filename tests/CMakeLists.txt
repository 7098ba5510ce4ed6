find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(mir-test-support STATIC ${support_sources})
mir_configure_target(mir-test-support)
target_include_directories(mir-test-support PUBLIC .)
target_link_libraries(mir-test-support PUBLIC mir::mir mir::interpreter GTest::gmock GTest::gtest)

# The test `name`, from the C++ files of the current folder. The other arguments are libraries.
function(mir_add_gtest name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test-${name} ${sources})
  mir_configure_target(test-${name})
  # Tests spend their time in the libraries, and compile twice as fast this way.
  target_compile_options(test-${name} PRIVATE -O0)
  target_link_libraries(test-${name} PRIVATE mir-test-support GTest::gtest_main ${ARGN})
  add_test(NAME ${name} COMMAND test-${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "MIR_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
endfunction()

set(MIR_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python
    CACHE FILEPATH "A Python that has scripts/requirements/test*.txt")
set(MIR_ACCEPTANCE ${PROJECT_SOURCE_DIR}/../shared
    CACHE PATH "Outside cases and their judge, which are run too if the folder exists")

# The test `name`, which runs pytest on the current folder. MIR_BIN says where the tools are.
function(mir_add_pytest name)
  add_test(NAME ${name} COMMAND ${MIR_PYTHON} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "MIR_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache;MIR_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};MIR_ACCEPTANCE=${MIR_ACCEPTANCE};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
