#include <algorithm>
#include <cmath>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/ir/op_traits.h"
#include "mir/support/strided.h"
#include "operations.h"

namespace mir::reference {
namespace {

std::span<const int64_t> batchOf(const Extents& shape) {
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

std::vector<uint64_t> wrappingValues(const Tensor& x) {
  const std::vector<int64_t> values = x.toIntegers();
  return {values.begin(), values.end()};
}

Tensor matrixProduct(const Tensor& a, const Tensor& b, double scale) {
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

}  // namespace

Tensor fullyConnected(const ops::FullyConnected& op, Operands operands) {
  const Tensor raw =
      matrixProduct(transpose(operands[0], op.permA), transpose(operands[1], op.permB), op.scale);
  return applyEpilogue(op.epilogue, transpose(raw, op.permResult), operands.subspan(2));
}

Tensor attention(const ops::Attention& op, Operands operands) {
  Axes swap = identityPermutation(std::ssize(operands[1].shape()));
  std::swap(swap[swap.size() - 2], swap.back());
  const Tensor raw = matrixProduct(operands[0], transpose(operands[1], swap), op.scale);
  const Tensor scores = applyEpilogue(op.scores, raw, operands.subspan(3));
  Tensor weights = softmax({.axis = std::ssize(scores.shape()) - 1}, scores);
  for (int64_t i = 0; op.zeroNaN && i < weights.size(); ++i) {
    if (std::isnan(weights.at(i).real())) weights.set(i, Scalar::ofReal(0));
  }
  return matrixProduct(weights, operands[2], 1);
}

}  // namespace mir::reference
