mir_add_gtest(ir)
