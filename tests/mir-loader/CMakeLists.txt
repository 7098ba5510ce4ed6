mir_add_gtest(sessions LIBRARIES mir::loader)
