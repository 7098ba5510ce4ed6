mir_add_gtest(cpu LIBRARIES mir::cpu-backend)
target_include_directories(test-cpu PRIVATE ${PROJECT_SOURCE_DIR}/compiler/mir-cpu-backend/src)
mir_set_source_options("-O1;-Wno-psabi" wide_vectors.cpp)

# The linker keeps one copy of a shared inline function. If that came from the AVX-512 file, the
# program would crash on any other CPU.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME cpu-instruction-sets-share-no-code
    COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/check_isolation.sh $<TARGET_FILE:mir-cpu-backend>)
endif()
