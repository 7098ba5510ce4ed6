add_subdirectory(differential)

mir_add_gtest(testing FOLDERS verifier LIBRARIES mir::testing mir-random-graphs)
set_property(TEST testing APPEND PROPERTY ENVIRONMENT MIR_ACCEPTANCE=${MIR_ACCEPTANCE})
mir_add_pytest(golden golden)
