#pragma once

#include <map>
#include <vector>

#include "mir/dim.h"

namespace mir {

/// The distinct extents, strides and sizes of a plan. Thousands of views share a few dozen, so
/// binding a shape evaluates each of them only once.
class ExtentTable {
 public:
  using Id = size_t;

  /// Equal Dims get one id.
  Id add(const Dim& dim);

  /// Call it when the bindings have changed.
  void invalidate() { ++generation_; }

  /// Evaluates on first use, because a later stage's symbols have no values yet.
  int64_t valueOf(Id id, const Bindings& bindings) {
    Entry& entry = entries_[id];
    if (entry.generation != generation_) {
      entry.value = entry.dim.evaluate(bindings);
      entry.generation = generation_;
    }
    return entry.value;
  }

 private:
  struct Entry {
    Dim dim;
    int64_t value = 0;
    uint64_t generation = 0;
  };
  struct CanonicalOrder {
    bool operator()(const Dim& a, const Dim& b) const;
  };

  std::map<Dim, Id, CanonicalOrder> ids_;
  std::vector<Entry> entries_;
  uint64_t generation_ = 1;
};

}  // namespace mir
