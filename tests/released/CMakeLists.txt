mir_add_pytest(released test_releases.py)

# The test builds these against the installed package. This tells clang-tidy their flags, for the
# time before a release is frozen.
file(GLOB programs CONFIGURE_DEPENDS */cpp/*.cpp)
add_library(mir-released-programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_link_libraries(mir-released-programs PRIVATE mir::testing mir::interpreter mir::cpu-backend
                      mir::cuda-backend GTest::gmock)
