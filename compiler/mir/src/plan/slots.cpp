#include "plan/slots.h"

#include <algorithm>
#include <map>

#include "mir/ops/traits.h"
#include "mir/plan/memory_plan.h"

namespace mir {
namespace {

class SlotPool {
 public:
  size_t take(const Dim& bytes) {
    if (free_.empty()) {
      sizes_.push_back(bytes.estimate());
      return sizes_.size() - 1;
    }
    // The smallest slot that fits, or else the largest, which then grows least.
    auto best = free_.lower_bound(bytes.estimate());
    if (best == free_.end()) --best;
    // Among equals, the one freed last is the likeliest to be in cache.
    best = std::prev(free_.upper_bound(best->first));
    const size_t slot = best->second;
    free_.erase(best);
    sizes_[slot] = std::max(sizes_[slot], bytes.estimate());
    return slot;
  }

  void release(size_t slot) { free_.emplace(sizes_[slot], slot); }
  void forgetFree() { free_.clear(); }
  size_t count() const { return sizes_.size(); }

 private:
  std::vector<double> sizes_;
  std::multimap<double, size_t> free_;
};

}  // namespace

void assignSlots(MemoryPlan& plan) {
  std::vector<size_t> lastStep(plan.buffers.size());
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const View& view : plan.steps[step].operands) lastStep[view.buffer] = step;
    for (const View& view : plan.steps[step].results) lastStep[view.buffer] = step;
  }

  SlotPool slots;
  std::vector<bool> isLive(plan.buffers.size());
  size_t stage = 0;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    // A later stage is sized when this one has already run, so the two can't share a slot.
    if (isDynamic(plan.steps[step].op)) {
      slots.forgetFree();
      ++stage;
      continue;
    }
    for (const View& view : plan.steps[step].results) {
      Buffer& buffer = plan.buffers[view.buffer];
      if (buffer.kind != Buffer::Kind::Scratch || isLive[view.buffer]) continue;
      buffer.index = slots.take(buffer.bytes);
      isLive[view.buffer] = true;
    }
    for (const auto* views : {&plan.steps[step].operands, &plan.steps[step].results}) {
      for (const View& view : *views) {
        if (!isLive[view.buffer] || lastStep[view.buffer] != step) continue;
        if (plan.buffers[view.buffer].stage == stage)
          slots.release(plan.buffers[view.buffer].index);
        isLive[view.buffer] = false;
      }
    }
  }
  plan.slotCount = slots.count();
}

Dim Plan::arenaBytes() const {
  std::vector<Dim> slots(memoryOf(*this).slotCount);
  for (const Buffer& buffer : memoryOf(*this).buffers) {
    if (buffer.kind == Buffer::Kind::Scratch)
      slots[buffer.index] = max(slots[buffer.index], buffer.bytes);
  }
  Dim total = 0;
  for (const Dim& bytes : slots) total = total + bytes;
  return total;
}

}  // namespace mir
