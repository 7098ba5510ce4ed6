#pragma once

#include "codegen/arguments.h"
#include "runtime/commands.h"

namespace mir::cuda {

/// Enough to keep the largest GPUs busy.
inline constexpr int64_t kEnoughThreads = 1 << 17;

/// One thread for each pack.
Grid gridOverPacks(const Rows& rows);
Grid gridOverThreads(int64_t threads);

/// For device/rows.cuh, with `threads` for each row, or the next power of two that a block holds.
Grid gridWithThreadsPerRow(int64_t rows, int64_t threads);
/// A row with gaps is left to few threads, so that neighbouring threads read neighbouring rows.
Grid gridOverRows(const Rows& rows);
/// For a kernel whose threads each hold a Share of a row: as few as can, since a warp needs no
/// barrier.
Grid gridOverHeldRows(const Rows& rows);

}  // namespace mir::cuda
