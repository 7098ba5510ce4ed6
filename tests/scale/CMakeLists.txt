mir_add_gtest(sessions mir::loader)
mir_add_pytest(scale)
