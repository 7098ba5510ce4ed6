file(GLOB_RECURSE generator CONFIGURE_DEPENDS generator/*.cpp)
add_library(mir-random-graphs STATIC ${generator} random_case.cpp differential.cpp)
mir_configure_target(mir-random-graphs)
mir_precompile(mir-random-graphs)
target_include_directories(mir-random-graphs PUBLIC . ${PROJECT_SOURCE_DIR}/compiler/mir-testing/src)
target_link_libraries(mir-random-graphs PUBLIC mir::testing mir::interpreter)
target_compile_options(mir-random-graphs PRIVATE -O1)

add_executable(mir-differential main.cpp round_trip.cpp traits.cpp)
mir_configure_target(mir-differential)
target_compile_options(mir-differential PRIVATE -O1)
target_link_libraries(mir-differential PRIVATE mir-random-graphs mir-tools-common)

set(reproducers --reproducers ${PROJECT_BINARY_DIR}/reproducers)
add_test(NAME differential-cpu
         COMMAND mir-differential --count 3000 --threads 2 --needs-traits ${reproducers})
add_test(NAME differential-rare-trait COMMAND mir-differential --seed 2 --count 1 --needs-traits)
set_tests_properties(differential-rare-trait PROPERTIES
                     PASS_REGULAR_EXPRESSION "only 0 of 1 graphs have the trait 'Loop'")
add_test(NAME differential-interpreter
         COMMAND mir-differential --backend interpreter --seed 3000 --count 1000 ${reproducers})
# Sums that cancel to zero or overflow, which a correct backend may round either way.
foreach(seed 35402 219879 219914 226697)
  add_test(NAME differential-${seed} COMMAND mir-differential --seed ${seed} --count 1)
endforeach()
set_tests_properties(differential-cpu PROPERTIES ENVIRONMENT MIR_CACHE_DIR=)
if(TARGET mir-cuda-emulator)
  add_test(NAME differential-cuda COMMAND ${PROJECT_BINARY_DIR}/emulated-cuda/run
           $<TARGET_FILE:mir-differential> --backend cuda --count 30 ${reproducers})
endif()
