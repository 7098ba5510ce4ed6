mir_add_gtest(interpreter)
