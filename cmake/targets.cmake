# Settings that every target of the project shares.
function(mir_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Contraction is off so that a * b + c rounds twice everywhere; kernels ask for FMA by name.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -ffp-contract=off $<$<BOOL:${MIR_WERROR}>:-Werror>)
  # GCC 12 reports these for correct uses of std::string and std::vector (GCC bug 105329).
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
  # Each user of an inline function compiles its own, so no shared object needs to export one.
  set_target_properties(${target} PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
  # Headers that the project's parts share, but that are not installed and may change.
  get_filename_component(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR} DIRECTORY)
  file(GLOB internal_headers ${root}/compiler/*/internal)
  target_include_directories(${target} PRIVATE ${internal_headers})
  # An installation has its own copy of fmt, in mir::mir.
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:fmt::fmt>)
endfunction()

# Parses once what nearly every file of the target includes, and any further headers.
function(mir_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <filesystem> <functional> <map>
    <numeric> <set> <unordered_map> <fmt/format.h> <mir/graph.h> ${ARGN})
endfunction()

# Gives the files that match the patterns options of their own. A precompiled header that was made
# with other options would not suit them.
function(mir_set_source_options options)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set_source_files_properties(${sources} PROPERTIES
    COMPILE_OPTIONS "${options}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Keeps a shared object from exporting what it links in, which could clash with other copies.
function(mir_hide_static_libraries target)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
endfunction()

# Has a shared object export just what a version script in the current folder lists.
function(mir_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endfunction()

# Each library is exported apart, so that a user needs only the dependencies of those it links.
function(mir_install_library name)
  set_target_properties(mir-${name} PROPERTIES EXPORT_NAME ${name})
  if(MIR_INSTALL)
    install(TARGETS mir-${name} EXPORT mir-${name} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT mir-${name} FILE ${name}.targets.cmake NAMESPACE mir::
      DESTINATION ${MIR_PACKAGE_DIR})
  endif()
endfunction()

# Adds to the flags with which mir.pc links the libraries of other projects.
function(mir_add_dependency_flags)
  set_property(GLOBAL APPEND PROPERTY MIR_DEPENDENCY_FLAGS ${ARGN})
endfunction()

# The library mir::<name>, from include/ and src/ of the current folder. It is static unless SHARED
# follows the name.
function(mir_add_library name)
  set(type ${ARGN} STATIC)
  list(GET type 0 type)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(mir-${name} ${type} ${sources})
  add_library(mir::${name} ALIAS mir-${name})
  mir_configure_target(mir-${name})
  target_include_directories(mir-${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE src)
  mir_install_library(${name})
  if(MIR_INSTALL)
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()
