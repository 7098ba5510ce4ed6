# A wheel must have the module. A checkout builds it once MIR_PYTHON has nanobind.
if(NOT SKBUILD)
  execute_process(COMMAND ${MIR_PYTHON} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT nanobind_ROOT)
    message(STATUS "The Python module is left out, because ${MIR_PYTHON} has no nanobind")
    return()
  endif()
  set(Python_EXECUTABLE ${MIR_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# nanobind heeds STABLE_ABI from Python 3.12, so one wheel serves that and all later ones.
nanobind_add_module(mir-python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN mir ${sources})
mir_configure_target(mir-python)
mir_export_only(mir-python exports.map)
target_link_libraries(mir-python PRIVATE mir::testing mir::interpreter)
target_compile_definitions(mir-python PRIVATE MIR_VERSION="${PROJECT_VERSION}")
set(package ${CMAKE_CURRENT_BINARY_DIR}/mir)
set_target_properties(mir-python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS mir-python LIBRARY DESTINATION mir COMPONENT python)
  install(TARGETS mir-tool onnx2mir-tool RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  # The notices of the libraries that a portable wheel has linked in.
  if(MIR_BUNDLED_LICENSES)
    install(DIRECTORY ${MIR_BUNDLED_LICENSES} DESTINATION mir COMPONENT python)
  endif()
else()
  # With these links, PYTHONPATH=build/release/python imports the package as it is being edited.
  file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/mir mir/*.py mir/*.pyi)
  foreach(module ${modules})
    cmake_path(GET module PARENT_PATH folder)
    file(MAKE_DIRECTORY ${package}/${folder})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/mir/${module} ${package}/${module} SYMBOLIC)
  endforeach()
endif()
