find_path(MIR_XXHASH_INCLUDE_DIR xxhash.h REQUIRED DOC "xxHash's header, from libxxhash-dev")

mir_add_library(mir)
mir_precompile(mir-mir)
# This code runs once for a node, and never in a model's run.
mir_set_source_options($<$<CONFIG:Release>:-Os> src/dot/*.cpp src/passes/*.cpp src/text/*.cpp)
target_include_directories(mir-mir SYSTEM PRIVATE ${MIR_XXHASH_INCLUDE_DIR})
set_source_files_properties(src/support/disk_cache.cpp PROPERTIES
  COMPILE_DEFINITIONS MIR_VERSION="${PROJECT_VERSION}")
# It must be the first to include fmt.
set_source_files_properties(src/support/fmt_library.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
