mir_add_gtest(passes)
