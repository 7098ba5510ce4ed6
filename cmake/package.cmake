# What find_package(mir) reads. mir_add_library installs each library beside it.
include(CMakePackageConfigHelpers)

set(MIR_PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/mir)
configure_file(cmake/mir-config.cmake.in package/mir-config.cmake @ONLY)
# A program written against one release keeps working in every later one.
write_basic_package_version_file(package/mir-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${MIR_PACKAGE_DIR})
