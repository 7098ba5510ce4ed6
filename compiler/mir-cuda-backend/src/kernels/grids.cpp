#include "kernels/grids.h"

#include <algorithm>
#include <bit>

namespace mir::cuda {
namespace {

constexpr int64_t kWarpSize = 32;

}  // namespace

Grid gridOverPacks(const Rows& rows) { return gridOverThreads(rows.count * rows.packs); }

Grid gridOverThreads(int64_t threads) {
  const int perBlock = std::min<int64_t>(roundUp(threads, kWarpSize), kBlockThreads);
  return {ceilDivide(threads, perBlock), perBlock};
}

Grid gridWithThreadsPerRow(int64_t rows, int64_t threads) {
  constexpr int kSmallBlock = 128;  // A multiple of every warp size.
  const int perRow = std::bit_ceil<uint32_t>(std::min<int64_t>(threads, kBlockThreads));
  const int perBlock = std::max(kSmallBlock / perRow, 1);
  return {ceilDivide(rows, perBlock), perRow, perBlock};
}

Grid gridOverRows(const Rows& rows) {
  constexpr int64_t kEnoughWithGaps = 1 << 15;
  const int64_t wanted = rows.isContiguous ? kBlockThreads : kEnoughWithGaps / rows.count;
  return gridWithThreadsPerRow(rows.count, std::min(rows.packs, wanted));
}

Grid gridOverHeldRows(const Rows& rows) {
  constexpr int64_t kPacksPerThread = 4;  // Share::kHeld.
  Rows fewer = rows;
  if (rows.packs > kWarpSize && rows.count * rows.packs > kEnoughThreads)
    fewer.packs = std::max(ceilDivide(rows.packs, kPacksPerThread), kWarpSize);
  return gridOverRows(fewer);
}

}  // namespace mir::cuda
