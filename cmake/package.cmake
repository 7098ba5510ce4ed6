# What find_package(mir) and pkg-config read. mir_add_library installs each library beside it.
include(CMakePackageConfigHelpers)

# What a C++ compiler links by itself, and a C compiler doesn't.
set(MIR_CXX_RUNTIME ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER MIR_CXX_RUNTIME INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
list(REMOVE_DUPLICATES MIR_CXX_RUNTIME)

set(MIR_PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/mir)
configure_file(cmake/mir-config.cmake.in package/mir-config.cmake @ONLY)
# A program written against one release keeps working in every later one.
write_basic_package_version_file(package/mir-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${MIR_PACKAGE_DIR})

# Installs mir.pc, which finds the prefix from its own place. It runs once all targets are known.
function(mir_install_pkg_config)
  # Each comes before those that it uses, as a static link needs.
  set(libraries -lmir-interpreter -lmir-mir)
  if(NOT MIR_CORE_ONLY)
    # A C++ program must not need libmir.so to start, whatever its linker's default is.
    set(c_api -Wl,--push-state,--as-needed -lmir -Wl,--pop-state)
    list(PREPEND libraries ${c_api} -lmir-testing -lmir-loader -lmir-onnx-importer
         -lmir-cpu-backend -lmir-cuda-backend)
    get_property(dependencies GLOBAL PROPERTY MIR_DEPENDENCY_FLAGS)
    list(APPEND libraries ${dependencies})
  endif()
  list(JOIN libraries " " libraries)
  list(TRANSFORM MIR_CXX_RUNTIME PREPEND -l OUTPUT_VARIABLE cxx_runtime)
  list(JOIN cxx_runtime " " cxx_runtime)

  set(prefix_from_pkgconfig ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH prefix_from_pkgconfig BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  set(prefix "\${prefix}")
  cmake_path(APPEND prefix ${CMAKE_INSTALL_LIBDIR} OUTPUT_VARIABLE libdir)
  cmake_path(APPEND prefix ${CMAKE_INSTALL_INCLUDEDIR} OUTPUT_VARIABLE includedir)
  configure_file(cmake/mir.pc.in mir.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/mir.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
cmake_language(DEFER CALL mir_install_pkg_config)
