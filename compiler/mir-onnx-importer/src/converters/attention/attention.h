#pragma once

#include <cmath>

#include "converters/common/builders.h"
#include "mir/onnx/node.h"

/// Queries, keys and values are [batch, heads, length, size].
namespace mir::onnx {

/// What may be attended to, and what is added to the scores.
class Mask {
 public:
  explicit Mask(Value like) : like_(like) {}

  void allowOnly(Value allowed) { allowed_ = allowed_ ? logicalAnd(allowed_, allowed) : allowed; }
  void add(Value bias) { bias_ = bias_ ? bias_ + bias : bias; }

  /// Null if it changes nothing.
  Value bias() const {
    if (!allowed_) return bias_;
    return select(allowed_, bias_ ? bias_ : scalarLike(like_, 0), scalarLike(like_, -HUGE_VAL));
  }

 private:
  Value like_;
  Value allowed_;
  Value bias_;
};

/// The node's `scale` or, by default, one over the root of q's last extent.
double attentionScale(const Node& node, Value q);
/// [batch, length, heads * size] -> [batch, heads, length, size].
Value splitHeads(Value x, const Dim& heads);
/// The inverse of splitHeads.
Value mergeHeads(Value x);
/// The cached keys or values, which may be null, and then the new ones.
Value withPast(Value past, Value heads);
/// [queries, keys]: how far each key lies after each query, if the first query is at `start`.
Value keyOffsets(Value q, Value k, Value start);
/// Adds `op`, with the scores capped and then biased. The bias may be null, and a cap of 0 is none.
Value attend(Value q, Value k, Value v, ops::Attention op, Value bias, double softcap = 0);

}  // namespace mir::onnx
