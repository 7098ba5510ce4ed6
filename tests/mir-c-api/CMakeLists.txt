mir_add_gtest(c-api LIBRARIES mir::c-api)
