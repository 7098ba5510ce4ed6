#include "runtime/runner/stage_memory.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "mir/support/format.h"
#include "mir/support/idle_memory.h"
#include "mir/support/memory.h"

namespace mir {
namespace {

void setAddress(BufferPlace& place, std::byte* address) {
  place.ownedAddress = address;
  place.address = address;
}

// A size that stays the same while `bytes` grows a little.
size_t withRoomToGrow(size_t bytes) {
  constexpr size_t kLeastStep = size_t{256} << 10;
  constexpr size_t kStepsPerDoubling = 4;
  const size_t step = std::max(std::bit_floor(bytes) / kStepsPerDoubling, kLeastStep);
  return (bytes / step + 1) * step;
}

Tensor elementsOfTable(const Operation& source, const Bindings& bindings) {
  Tensor table(source.result().element(), evaluate(source.result().shape(), bindings));
  if (const auto* dims = source.as<ops::Dims>()) {
    for (int64_t i = 0; i < table.size(); ++i)
      table.set(i, Scalar::ofInteger(dims->values[i].evaluate(bindings)));
  } else if (source.as<ops::Iota>() != nullptr) {
    std::iota(table.elements<int64_t>().begin(), table.elements<int64_t>().end(), 0);
  } else {
    fail("{} is not a table", nameOf(source.op()));
  }
  return table;
}

}  // namespace

std::shared_ptr<std::byte> allocateOn(Device& device, size_t bytes) {
  // The host's allocator does the same itself.
  if (device.sharesHostMemory()) return device.allocate(bytes);
  try {
    return device.allocate(bytes);
  } catch (const Error&) {
    IdleMemory::releaseAll();
  }
  try {
    return device.allocate(bytes);
  } catch (const Error& error) {
    throw OutOfMemory(error.what());
  }
}

size_t addAlignedBytes(size_t total, size_t bytes) {
  size_t sum = 0;
  if (__builtin_add_overflow(total, alignedSize(bytes), &sum)) fail("the tensors are too large");
  return sum;
}

void StageMemory::adopt(Frame& frame, size_t index) {
  const Buffer& buffer = frame.plan().buffers[index];
  const bool lastsWholeRun = buffer.kind != Buffer::Kind::Scratch;
  const size_t number = lastsWholeRun ? index : buffer.index;
  Region& region = regions_[{lastsWholeRun, number}];
  region.buffers.push_back(index);
  region.sizes.push_back(frame.extents.add(buffer.bytes));
  if (buffer.kind == Buffer::Kind::Table) tables_.push_back(index);
}

void StageMemory::place(Frame& frame, size_t workspaceBytes) {
  if (frame.device().wantsSeparateBuffers()) {
    placeSeparately(frame, workspaceBytes);
  } else {
    placeInArena(frame, workspaceBytes);
  }
  for (const size_t buffer : tables_) {
    const Tensor table = elementsOfTable(*frame.plan().buffers[buffer].source, frame.bindings);
    frame.device().upload(frame.buffers[buffer].address, table.data(), table.byteSize());
  }
}

void StageMemory::countUse(MemoryUse& use) {
  if (countedRun_ != use.run()) countedBytes_ = 0;
  countedRun_ = use.run();
  if (placedBytes_ <= countedBytes_) return;
  use.add(placedBytes_ - countedBytes_);
  countedBytes_ = placedBytes_;
}

void StageMemory::placeInArena(Frame& frame, size_t workspaceBytes) {
  // A device replays a decoder's step only while its buffers stay where they are.
  const bool leavesRoom = !frame.plan().caches.empty() && !frame.device().sharesHostMemory();
  size_t end = 0;
  for (auto& [key, region] : regions_) {
    int64_t largest = 0;
    for (const ExtentTable::Id size : region.sizes)
      largest = std::max(largest, frame.valueOf(size));
    region.offset = end;
    end = addAlignedBytes(end, leavesRoom ? withRoomToGrow(largest) : largest);
  }
  placedBytes_ = addAlignedBytes(end, leavesRoom ? withRoomToGrow(workspaceBytes) : workspaceBytes);
  reserve(frame.executor, placedBytes_);
  for (const auto& [key, region] : regions_) {
    for (const size_t buffer : region.buffers)
      setAddress(frame.buffers[buffer], arena_.get() + region.offset);
  }
  workspace_ = arena_.get() + end;
}

void StageMemory::reserve(Executor& executor, size_t bytes) {
  if (arena_ && bytes <= arenaBytes_) return;
  // A decoder needs a little more at each step, and shouldn't reallocate at each.
  constexpr size_t kMostHeadroom = size_t{64} << 20;
  size_t headroom = arena_ ? std::min(bytes / 4, kMostHeadroom) : 0;
  arena_.reset();
  setArenaBytes(executor, 0);
  try {
    arena_ = allocateOn(executor.device, bytes + headroom);
  } catch (const OutOfMemory&) {
    if (headroom == 0) throw;
    headroom = 0;
    arena_ = allocateOn(executor.device, bytes);
  }
  setArenaBytes(executor, bytes + headroom);
}

void StageMemory::setArenaBytes(Executor& executor, size_t bytes) {
  executor.arenaBytes -= arenaBytes_;
  executor.arenaBytes += bytes;
  arenaBytes_ = bytes;
}

void StageMemory::placeSeparately(Frame& frame, size_t workspaceBytes) {
  placedBytes_ = workspaceBytes;
  for (const auto& [key, region] : regions_) {
    for (size_t i = 0; i < region.buffers.size(); ++i) {
      BufferPlace& place = frame.buffers[region.buffers[i]];
      const int64_t bytes = frame.valueOf(region.sizes[i]);
      place.allocation = allocateOn(frame.device(), bytes);
      setAddress(place, place.allocation.get());
      placedBytes_ += bytes;
    }
  }
  arena_ = allocateOn(frame.device(), workspaceBytes);
  workspace_ = arena_.get();
  setArenaBytes(frame.executor, placedBytes_);
}

}  // namespace mir
