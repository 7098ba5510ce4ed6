#pragma once

#include <map>
#include <vector>

#include "runtime/runner/frame.h"

namespace mir {

/// Makes room, if it must, by releasing idle memory.
std::shared_ptr<std::byte> allocateOn(Device& device, size_t bytes);

/// `total` plus `bytes`, aligned. Throws on overflow.
size_t addAlignedBytes(size_t total, size_t bytes);

/// The memory of the buffers that one stage of a plan is the first to use, and its kernels'
/// workspace.
///
/// That is one arena, which holds the slots, then the buffers that last the whole run, and then the
/// workspace. It is kept from shape to shape for as long as it is large enough.
class StageMemory {
 public:
  /// For a buffer that the runner owns.
  void adopt(Frame& frame, size_t index);

  /// Gives each buffer its address for the frame's bindings, and writes those that are tables.
  void place(Frame& frame, size_t workspaceBytes);

  /// Counts what it has placed as used in this run, once however many trips the stage takes.
  void countUse(MemoryUse& use);

  std::byte* workspace() const { return workspace_; }

 private:
  /// Memory for one buffer, or for several that take turns.
  struct Region {
    std::vector<size_t> buffers;
    std::vector<ExtentTable::Id> sizes;  // In bytes, of each buffer.
    size_t offset = 0;
  };

  void placeInArena(Frame& frame, size_t workspaceBytes);
  void placeSeparately(Frame& frame, size_t workspaceBytes);
  void reserve(Executor& executor, size_t bytes);
  void setArenaBytes(Executor& executor, size_t bytes);

  /// Regions are ordered by these: slots first, by their number, and then the rest by buffer.
  using RegionKey = std::pair<bool, size_t>;
  std::map<RegionKey, Region> regions_;
  std::vector<size_t> tables_;
  std::shared_ptr<std::byte> arena_;
  size_t arenaBytes_ = 0;
  size_t placedBytes_ = 0;
  uint64_t countedRun_ = 0;
  size_t countedBytes_ = 0;
  std::byte* workspace_ = nullptr;
};

}  // namespace mir
