#pragma once

// Views, which the interpreter copies out.

#include "evaluation.h"
#include "mir/ir/axes.h"
#include "mir/support/strided.h"

namespace mir::reference {

inline Tensor readStrided(const Tensor& x, const Extents& shape, const Extents& strides,
                          int64_t offset = 0) {
  Tensor result(x.element(), shape);
  if (result.size() == 0) return result;
  const size_t width = bytesOf(x.element());
  copyStrided(shape, width, x.data() + offset * width, strides, result.data(), denseStrides(shape));
  return result;
}

/// Strides that read a dense array of shape `from` as if it were broadcast to `to`.
inline Extents broadcastStrides(std::span<const int64_t> from, std::span<const int64_t> to) {
  Extents strides = denseStrides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

inline Tensor transpose(const Tensor& x, const Axes& perm) {
  if (isIdentity(perm)) return x;
  return readStrided(x, permuted(x.shape(), perm), permuted(denseStrides(x.shape()), perm));
}

inline Tensor broadcast(const Tensor& x, const Extents& shape) {
  return readStrided(x, shape, broadcastStrides(x.shape(), shape));
}

inline Tensor compute(const ops::Reshape& /*op*/, const Call& call) {
  return call.in[0].reshaped(call.shape);
}

inline Tensor compute(const ops::Transpose& op, const Call& call) {
  return transpose(call.in[0], op.perm);
}

inline Tensor compute(const ops::Broadcast& /*op*/, const Call& call) {
  return broadcast(call.in[0], call.shape);
}

inline Tensor compute(const ops::Slice& op, const Call& call) {
  const Tensor& x = call.in[0];
  Extents shape = x.shape();
  Extents strides = denseStrides(shape);
  shape[op.axis] = op.extent.evaluate({});
  const int64_t offset = shape[op.axis] > 0 ? op.start.evaluate({}) * strides[op.axis] : 0;
  if (shape[op.axis] > 1) strides[op.axis] *= op.step;
  return readStrided(x, shape, strides, offset);
}

}  // namespace mir::reference
