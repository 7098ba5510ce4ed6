# A backend with a mistake in it, and the GoogleTest that finds it. docs/testing.md walks through it.
cmake_minimum_required(VERSION 3.22)
project(test_backend LANGUAGES CXX)

find_package(mir 0.1 REQUIRED COMPONENTS testing)
find_package(GTest REQUIRED)

add_executable(backend_test backend.cpp backend_test.cpp)
target_link_libraries(backend_test PRIVATE mir::testing GTest::gmock_main)
