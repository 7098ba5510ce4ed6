#pragma once

#include <array>

#include "mir/ops.h"

namespace mir::test {

/// What is known of a graph's symbols in each of its two runs: the value of those that an input
/// has, and an upper bound for those that come from data. No extent may fall as a symbol rises.
class Symbols {
 public:
  static constexpr size_t kRuns = 2;

  void bind(size_t run, std::string_view name, int64_t value) { runs_[run].set(name, value); }
  const Bindings& inRun(size_t run) const { return runs_[run]; }

  /// A new symbol, to which data gives a value from 0 to `bound`.
  Dim define(const Dim& bound);
  /// Those of the extent's symbols that `define` made.
  std::set<std::string> fromDataIn(const Dim& extent) const;

  /// The most that the extent can be. Throws if it overflows.
  int64_t largest(const Dim& extent) const;
  /// Whether it holds in both runs whatever the data. False if there are too many cases to try.
  bool satisfy(const Requirement& requirement) const;

 private:
  std::array<Bindings, kRuns> runs_;
  std::set<std::string> fromData_;
};

}  // namespace mir::test
