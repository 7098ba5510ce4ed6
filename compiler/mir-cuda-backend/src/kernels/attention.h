#pragma once

#include <optional>

#include "kernels/queue.h"

namespace mir::cuda {

/// The views of an Attention step, which has keys and a result that is not empty.
struct AttentionViews {
  /// q, k and v. The mask's operands follow.
  static constexpr size_t kFixedOperands = 3;
  /// In a kernel's layout, the result precedes those.
  static constexpr size_t kFixedViews = kFixedOperands + 1;

  explicit AttentionViews(const Launch& launch)
      : result(launch.results[0]),
        q(launch.operands[0]),
        k(launch.operands[1]),
        v(launch.operands[2]),
        extras(launch.operands.subspan(kFixedOperands)) {}

  /// For each score of the first query: the starts of its rows of the result, q, k and v, and then
  /// its extras.
  Views alongKeys() const;

  const BoundView& result;
  const BoundView& q;
  const BoundView& k;
  const BoundView& v;
  std::span<const BoundView> extras;
};

/// One kernel for single queries, which splits their keys among blocks.
class OneQueryAttention {
 public:
  OneQueryAttention(const ops::Attention& op, const Step& step);

  void enqueue(Queue queue, const AttentionViews& views) const;

 private:
  double scale_;
  int lanesPerKey_;
  GeneratedKernel kernel_;
};

/// One kernel on tensor cores, ours or cuDNN's, that keeps the scores in registers.
class FusedAttention {
 public:
  FusedAttention(const ops::Attention& op, const Step& step);

  /// Launches nothing, and returns false, unless the types, widths and alignments suit it.
  bool tryEnqueue(const Queue& queue, const AttentionViews& views) const;

 private:
  bool tryEnqueueDnn(const Queue& queue, const AttentionViews& views) const;

  const ops::Attention& op_;
  std::optional<GeneratedKernel> kernel_;
};

}  // namespace mir::cuda
