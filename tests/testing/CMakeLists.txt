mir_add_gtest(testing mir::testing mir-random-graphs)
set_property(TEST testing APPEND PROPERTY ENVIRONMENT MIR_ACCEPTANCE=${MIR_ACCEPTANCE})
