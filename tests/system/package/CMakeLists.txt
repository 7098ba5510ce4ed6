mir_add_pytest(package .)

# The test builds the examples against the installed package. This tells clang-tidy their flags.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/embed/*.cpp
     ${PROJECT_SOURCE_DIR}/examples/extend/*.cpp)
add_library(mir-examples OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(mir-examples PRIVATE mir::loader mir::interpreter mir::cpu-backend)
