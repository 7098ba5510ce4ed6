#include <cstring>

#include "mir/builder.h"
#include "mir/support/format.h"
#include "mir/support/strided.h"
#include "operations.h"

namespace mir::reference {
namespace {

Tensor readStrided(const Tensor& x, const Extents& shape, const Extents& strides,
                   int64_t offset = 0) {
  Tensor result(x.element(), shape);
  if (result.size() == 0) return result;
  const size_t width = bytesOf(x.element());
  copyStrided(shape, width, x.data() + offset * width, strides, result.data(), denseStrides(shape));
  return result;
}

}  // namespace

Extents broadcastStrides(std::span<const int64_t> from, std::span<const int64_t> to) {
  Extents strides = denseStrides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Tensor transpose(const Tensor& x, const Axes& perm) {
  if (isIdentity(perm)) return x;
  return readStrided(x, permuted(x.shape(), perm), permuted(denseStrides(x.shape()), perm));
}

Tensor broadcast(const Tensor& x, const Extents& shape) {
  return readStrided(x, shape, broadcastStrides(x.shape(), shape));
}

Tensor slice(const ops::Slice& op, const Tensor& x) {
  Extents shape = x.shape();
  Extents strides = denseStrides(shape);
  shape[op.axis] = op.extent.evaluate({});
  const int64_t offset = shape[op.axis] > 0 ? op.start.evaluate({}) * strides[op.axis] : 0;
  if (shape[op.axis] > 1) strides[op.axis] *= op.step;
  return readStrided(x, shape, strides, offset);
}

Tensor concat(const ops::Concat& op, Operands parts, const Extents& shape) {
  Tensor result(parts[0].element(), shape);
  if (result.size() == 0) return result;
  const Extents strides = denseStrides(shape);
  const size_t width = bytesOf(result.element());
  std::byte* next = result.data();
  for (const Tensor& part : parts) {
    copyStrided(part.shape(), width, part.data(), denseStrides(part.shape()), next, strides);
    next += part.shape()[op.axis] * strides[op.axis] * width;
  }
  return result;
}

Tensor gather(const ops::Gather& op, Operands operands, const Extents& shape) {
  const Tensor& data = operands[0];
  const Operands indices = operands.subspan(1);
  const Extents strides = denseStrides(data.shape());
  const size_t trailing = data.shape().size() - op.axis - indices.size();
  const std::span<const int64_t> outer(shape.begin(),
                                       shape.end() - static_cast<ptrdiff_t>(trailing));
  std::vector<Extents> indexStrides;
  for (const Tensor& index : indices)
    indexStrides.push_back(broadcastStrides(index.shape(), outer));

  Tensor result(data.element(), shape);
  if (result.size() == 0) return result;
  const size_t width = bytesOf(data.element());
  const size_t rowBytes = strides[op.axis + indices.size() - 1] * width;
  std::byte* next = result.data();
  forEachIndex(outer, [&](std::span<const int64_t> position) {
    int64_t offset = offsetOf(position.first(op.axis), strides);
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t index = indices[i].at(offsetOf(position, indexStrides[i])).integer();
      const int64_t extent = data.shape()[op.axis + i];
      if (index < -extent || index >= extent)
        fail("index {} is out of range for an axis of size {}", index, extent);
      offset += (index < 0 ? index + extent : index) * strides[op.axis + i];
    }
    std::memcpy(next, data.data() + offset * width, rowBytes);
    next += rowBytes;
  });
  return result;
}

}  // namespace mir::reference
