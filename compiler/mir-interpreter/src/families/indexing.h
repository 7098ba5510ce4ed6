#pragma once

// Ops that copy elements to other positions.

#include <cstring>

#include "families/views.h"
#include "functions.h"
#include "mir/ir/functions.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir::reference {

// Calls `visit(offset in the data, offset in what is gathered, length)` for each run of elements
// that the indices choose.
inline void forEachRun(const Extents& data, int64_t axis, Operands indices, const Extents& gathered,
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

inline Tensor compute(const ops::Concat& op, const Call& call) {
  const Operands parts = call.in;
  const Extents& shape = call.shape;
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

inline Tensor compute(const ops::Gather& op, const Call& call) {
  const Tensor& data = call.in[0];
  Tensor result(data.element(), call.shape);
  const size_t width = bytesOf(data.element());
  forEachRun(data.shape(), op.axis, call.in.subspan(1), call.shape,
             [&](int64_t inData, int64_t inResult, int64_t length) {
               std::memcpy(result.data() + inResult * width, data.data() + inData * width,
                           length * width);
             });
  return result;
}

inline Tensor compute(const ops::GatherSum& op, const Call& call) {
  const Tensor& data = call.in[0];
  const ops::Gather gather = {op.axis};
  std::vector<Tensor> operands = {data};
  operands.insert(operands.end(), call.in.begin() + 3, call.in.end());
  std::vector<Type> types;
  for (const Tensor& operand : operands) types.push_back(operand.type());
  std::vector<Requirement> none;
  const Extents shape = evaluate(inferTypes(gather, types, none)[0].shape, {});
  const Tensor gathered = compute(gather, {operands, shape});

  const Extents weightStrides = broadcastStrides(call.in[1].shape(), shape);
  const Extents maskStrides = broadcastStrides(call.in[2].shape(), shape);
  const Extents sumStrides = broadcastStrides(call.shape, shape);
  std::vector<double> sums(elementCount(call.shape));
  int64_t next = 0;
  forEachIndex(shape, [&](std::span<const int64_t> index) {
    const double element = gathered.at(next++).real();
    if (call.in[2].at(offsetOf(index, maskStrides)).integer() == 0) return;
    const double weight = call.in[1].at(offsetOf(index, weightStrides)).real();
    sums[offsetOf(index, sumStrides)] += element * weight;
  });
  return Tensor::ofReals(data.element(), call.shape, sums);
}

inline Tensor compute(const ops::UpdateCache& /*op*/, const Call& call) {
  Tensor result(call.in[0].element(), call.shape);
  if (result.size() == 0) return result;
  const int64_t extent = call.shape[2];
  const size_t bytes = call.shape[3] * bytesOf(result.element());
  const auto place = [&](const Tensor& part, int64_t head, int64_t start, int64_t end) {
    const int64_t length = part.shape()[2];
    for (int64_t i = std::max<int64_t>(start, 0); i < std::min(start + length, end); ++i) {
      std::memcpy(result.data() + (head * extent + i) * bytes,
                  part.data() + (head * length + i - start) * bytes, bytes);
    }
  };
  for (int64_t head = 0; head < call.shape[0] * call.shape[1]; ++head) {
    const int64_t start = std::min(call.in[2].at(head / call.shape[1]).integer(), extent);
    place(call.in[0], head, 0, start);
    place(call.in[1], head, start, extent);
  }
  return result;
}

inline Tensor compute(const ops::Scatter& op, const Call& call) {
  Tensor result = broadcast(call.in[0], call.in[0].shape());
  const Tensor& updates = call.in[1];
  const size_t width = bytesOf(result.element());
  const auto write = [&](int64_t to, int64_t from, int64_t length) {
    if (!op.reduces) {
      std::memcpy(result.data() + to * width, updates.data() + from * width, length * width);
      return;
    }
    for (int64_t i = 0; i < length; ++i) {
      result.set(to + i, applyFunction(combinerOf(op.kind), result.element(),
                                       std::array{result.at(to + i), updates.at(from + i)}));
    }
  };
  forEachRun(result.shape(), op.axis, call.in.subspan(2), updates.shape(), write);
  return result;
}

}  // namespace mir::reference
