mir_add_gtest(ir FOLDERS dims ir ops support text)
mir_add_gtest(passes FOLDERS passes LIBRARIES mir::cpu-backend)
mir_add_gtest(plan FOLDERS plan runtime LIBRARIES mir::cpu-backend)
