find_path(MIR_XXHASH_INCLUDE_DIR xxhash.h REQUIRED DOC "xxHash's header, from libxxhash-dev")

mir_add_library(mir)
mir_optimise_for_size(dot passes text)
target_include_directories(mir-mir SYSTEM PRIVATE ${MIR_XXHASH_INCLUDE_DIR})
set_source_files_properties(src/support/disk_cache.cpp PROPERTIES
  COMPILE_DEFINITIONS MIR_VERSION="${PROJECT_VERSION}")
