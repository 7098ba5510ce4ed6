#pragma once

// Matrix products.

#include <algorithm>
#include <cmath>

#include "evaluation.h"
#include "families/elementwise.h"
#include "families/indexing.h"
#include "families/reductions.h"
#include "mir/ir/axes.h"
#include "mir/ir/packed_blocks.h"
#include "mir/ir/ragged.h"
#include "mir/ops/traits.h"
#include "mir/support/strided.h"

namespace mir::reference {

inline std::span<const int64_t> batchOf(const Extents& shape) {
  return std::span(shape).first(shape.size() - 2);
}

// Sums in `Number`, which is double or, because it wraps, uint64_t.
template <class Number>
void multiply(const std::vector<Number>& a, const Extents& shapeA, const std::vector<Number>& b,
              const Extents& shapeB, Tensor& result, auto&& finish) {
  const Extents& shape = result.shape();
  const int64_t rows = shape[shape.size() - 2];
  const int64_t depth = shapeA.back();
  const int64_t columns = shape.back();
  const Extents stridesA = broadcastStrides(batchOf(shapeA), batchOf(shape));
  const Extents stridesB = broadcastStrides(batchOf(shapeB), batchOf(shape));
  // Rows go in groups only so that each row of b is fetched less often; the order of sums is plain.
  constexpr int64_t kGroup = 8;
  std::vector<Number> sums;
  int64_t next = 0;
  forEachIndex(batchOf(shape), [&](std::span<const int64_t> index) {
    const Number* left = a.data() + offsetOf(index, stridesA) * rows * depth;
    const Number* right = b.data() + offsetOf(index, stridesB) * depth * columns;
    for (int64_t first = 0; first < rows; first += kGroup) {
      const int64_t count = std::min(kGroup, rows - first);
      sums.assign(count * columns, 0);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < count; ++i) {
          const Number factor = left[(first + i) * depth + k];
          for (int64_t j = 0; j < columns; ++j)
            sums[i * columns + j] += factor * right[k * columns + j];
        }
      }
      for (const Number sum : sums) result.set(next++, finish(sum));
    }
  });
}

inline std::vector<uint64_t> wrappingValues(const Tensor& x) {
  const std::vector<int64_t> values = x.toIntegers();
  return {values.begin(), values.end()};
}

inline Tensor matrixProduct(const Tensor& a, const Tensor& b, double scale) {
  std::vector<Requirement> none;
  const Type type = inferTypes(ops::FullyConnected{}, std::array{a.type(), b.type()}, none)[0];
  Tensor result(type.element, evaluate(type.shape, {}));
  if (result.size() == 0) return result;
  if (isFloat(type.element)) {
    multiply(a.toReals(), a.shape(), b.toReals(), b.shape(), result,
             [&](double sum) { return Scalar::ofReal(sum * scale); });
  } else {
    multiply(wrappingValues(a), a.shape(), wrappingValues(b), b.shape(), result,
             [](uint64_t sum) { return Scalar::ofInteger(static_cast<int64_t>(sum)); });
  }
  return result;
}

inline Tensor compute(const ops::FullyConnected& op, const Call& call) {
  const Tensor raw =
      matrixProduct(transpose(call.in[0], op.permA), transpose(call.in[1], op.permB), op.scale);
  return applyEpilogue(op.epilogue, transpose(raw, op.permResult), call.in.subspan(2));
}

inline Tensor compute(const ops::PackedProduct& op, const Call& call) {
  const Tensor weights = expandBlocks(op, call.in[1], call.in[2], call.in[3]);
  const Tensor raw = matrixProduct(call.in[0], transpose(weights, {1, 0}), 1);
  return applyEpilogue(op.epilogue, raw, call.in.subspan(4));
}

inline Tensor compute(const ops::Attention& op, const Call& call) {
  Axes swap = identityPermutation(std::ssize(call.in[1].shape()));
  std::swap(swap[swap.size() - 2], swap.back());
  const Tensor raw = matrixProduct(call.in[0], transpose(call.in[1], swap), op.scale);
  const Tensor scores = applyEpilogue(op.scores, raw, call.in.subspan(3));
  const ops::Softmax softmax = {.axis = std::ssize(scores.shape()) - 1};
  Tensor weights = compute(softmax, {{&scores, 1}, scores.shape()});
  for (int64_t i = 0; i < weights.size(); ++i) {
    if (op.zeroNaN && std::isnan(weights.at(i).real())) weights.set(i, Scalar::ofReal(0));
  }
  return matrixProduct(weights, call.in[2], 1);
}

inline Tensor compute(const ops::RaggedAttention& op, const Call& call) {
  const int64_t axis = std::ssize(call.shape) - 2;
  const int64_t longest = op.longest.evaluate({});
  const std::span<const int64_t> starts = call.in[3].elements<int64_t>();
  checkSequenceStarts(starts, call.shape[axis], longest);
  const ops::Attention within = {.scale = op.scale, .scores = op.scores, .zeroNaN = op.zeroNaN};
  std::vector<Tensor> results;
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    const int64_t length = starts[i + 1] - starts[i];
    // An axis that broadcasts stays as it is.
    const auto part = [&](const Tensor& x, int64_t fromEnd, int64_t start) {
      const int64_t along = std::ssize(x.shape()) - fromEnd;
      if (along < 0 || x.shape()[along] == 1) return x;
      return compute(ops::Slice{along, start, length}, {{&x, 1}, {}});
    };
    std::vector<Tensor> operands;
    for (const Tensor& x : call.in.first(3)) operands.push_back(part(x, 2, starts[i]));
    for (const Tensor& x : call.in.subspan(4)) {
      const bool isWhole = isPerToken(op, operands.size() - 2);
      operands.push_back(isWhole ? part(x, 1, starts[i]) : part(part(x, 2, starts[i]), 1, 0));
    }
    if (length > 0) results.push_back(compute(within, {operands, {}}));
  }
  if (results.empty()) return {call.in[0].element(), call.shape};
  return compute(ops::Concat{axis}, {results, call.shape});
}

}  // namespace mir::reference
