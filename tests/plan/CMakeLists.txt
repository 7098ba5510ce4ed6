mir_add_gtest(plan mir::cpu-backend)
