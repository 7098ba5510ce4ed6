mir_add_pytest(docs .)

# The test builds the example against the installed package. This tells clang-tidy its flags.
file(GLOB example CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/test_backend/*.cpp)
add_library(mir-test-backend-example OBJECT EXCLUDE_FROM_ALL ${example})
target_link_libraries(mir-test-backend-example PRIVATE mir::testing GTest::gmock)
