#include <cstring>

#include "mir/builder.h"
#include "mir/ir/axes.h"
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

// Calls `visit(offset in the data, offset in what is gathered, length)` for each run of elements
// that the indices choose.
void forEachRun(const Extents& data, int64_t axis, Operands indices, const Extents& gathered,
                auto&& visit) {
  if (elementCount(gathered) == 0) return;
  const Extents strides = denseStrides(data);
  const size_t trailing = data.size() - axis - indices.size();
  const std::span<const int64_t> outer = std::span(gathered).first(gathered.size() - trailing);
  std::vector<Extents> indexStrides;
  for (const Tensor& index : indices)
    indexStrides.push_back(broadcastStrides(index.shape(), outer));

  const int64_t length = strides[axis + indices.size() - 1];
  int64_t next = 0;
  forEachIndex(outer, [&](std::span<const int64_t> position) {
    int64_t offset = offsetOf(position.first(axis), strides);
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t index = indices[i].at(offsetOf(position, indexStrides[i])).integer();
      const int64_t extent = data[axis + i];
      if (index < -extent || index >= extent)
        fail("index {} is out of range for an axis of size {}", index, extent);
      offset += (index < 0 ? index + extent : index) * strides[axis + i];
    }
    visit(offset, next, length);
    next += length;
  });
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
  Tensor result(data.element(), shape);
  const size_t width = bytesOf(data.element());
  forEachRun(data.shape(), op.axis, operands.subspan(1), shape,
             [&](int64_t inData, int64_t inResult, int64_t length) {
               std::memcpy(result.data() + inResult * width, data.data() + inData * width,
                           length * width);
             });
  return result;
}

Tensor scatter(const ops::Scatter& op, Operands operands) {
  Tensor result = broadcast(operands[0], operands[0].shape());
  const Tensor& updates = operands[1];
  const size_t width = bytesOf(result.element());
  const auto write = [&](int64_t to, int64_t from, int64_t length) {
    if (!op.reduces)
      std::memcpy(result.data() + to * width, updates.data() + from * width, length * width);
    for (int64_t i = 0; op.reduces && i < length; ++i) {
      result.set(to + i, applyFunction(functionOf(op.kind), result.element(),
                                       std::array{result.at(to + i), updates.at(from + i)}));
    }
  };
  forEachRun(result.shape(), op.axis, operands.subspan(2), updates.shape(), write);
  return result;
}

}  // namespace mir::reference
