#include "lowering.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/support/spill.h"
#include "mir/support/strided.h"

namespace mir::cuda {
namespace {

using enum ElementType;

// An unsigned byte is this much more than the signed one with its top bit flipped.
constexpr int kSignBit = 128;

Tensor transposed(const Tensor& tensor, const Axes& order) {
  Tensor result(tensor.element(), permuted(tensor.shape(), order));
  copyStrided(result.shape(), bytesOf(tensor.element()), tensor.data(),
              permuted(denseStrides(tensor.shape()), order), result.data(),
              denseStrides(result.shape()));
  return result;
}

bool movesElements(const Extents& shape, Axes order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return !std::is_sorted(order.begin(), order.end());
}

// Conv(x, filters)  ->  Conv(x, Transpose(filters in another order))
Rewrite layOutFilters(Operation& root) {
  if (root.as<ops::Conv>() == nullptr) return noMatch();
  const auto* filters = root.operand(1).definedBy<ops::Constant>();
  if (filters == nullptr) return noMatch();
  Axes order = channelsLast(root.operand(1).rank());
  // The direct kernel's packs run across the filters.
  if (hasThinGroups(root)) std::rotate(order.begin(), order.begin() + 1, order.end());
  if (!movesElements(filters->value.shape(), order)) return noMatch();

  const Value laidOut = constant(root.graph(), spilled(transposed(filters->value, order)));
  std::vector<Value> operands = root.operands();
  operands[1] = transpose(laidOut, inverse(order));
  return replaced(root, root.graph().add(root.op(), operands));
}

// Of [columns, depth] weights, kSignBit times each column's sum.
Tensor scaledColumnSums(const Tensor& weights) {
  const int64_t depth = weights.shape()[1];
  const bool hasSign = weights.element() == I8;
  Extents sums(weights.shape()[0]);
  for (int64_t column = 0; column < std::ssize(sums); ++column) {
    for (const uint8_t byte : weights.elements<uint8_t>().subspan(column * depth, depth))
      sums[column] += int64_t{kSignBit} * (hasSign ? static_cast<int8_t>(byte) : byte);
  }
  return Tensor::ofIntegers(I32, {std::ssize(sums)}, sums);
}

Tensor asSigned(const Tensor& bytes) {
  if (bytes.element() == I8) return bytes;
  Tensor result(I8, bytes.shape());
  const std::span<const uint8_t> given = bytes.elements<uint8_t>();
  std::transform(given.begin(), given.end(), result.elements<uint8_t>().begin(),
                 [](uint8_t byte) { return byte ^ kSignBit; });
  return result;
}

Value asSigned(Value bytes) {
  if (bytes.element() == I8) return bytes;
  Formula formula;
  const int signBit = formula.literal(Scalar::ofInteger(kSignBit), U8);
  formula.cast(formula.call(Function::Xor, std::array{formula.operand(0, U8), signBit}), I8);
  return bytes.graph().add(ops::Elementwise{formula}, {bytes});
}

// epilogue(sums + corrections...), in one pass.
Value finishSums(Value sums, std::span<const Value> corrections, const Formula& epilogue,
                 std::span<const Value> extras) {
  std::vector<Value> operands = {sums};
  Formula formula;
  const auto read = [&](Value value) {
    operands.push_back(value);
    return formula.operand(static_cast<int>(operands.size()) - 1, value.element());
  };
  std::vector<int> arguments = {formula.operand(0, I32)};
  for (const Value correction : corrections)
    arguments[0] = formula.call(Function::Add, std::array{arguments[0], read(correction)});
  for (const Value extra : extras) arguments.push_back(read(extra));
  const int result = epilogue.empty() ? arguments[0] : formula.inlineCall(epilogue, arguments);
  return sums.graph().add(ops::Elementwise{formula.endingAt(result)}, operands);
}

// cuBLASLt multiplies only signed bytes, with the depth contiguous on both sides. With a = a' + 128
// and b = b' + 128, a @ b is a' @ b' + 128 * (the sums of b's columns + those of the rows of a').
Rewrite signByteProduct(Operation& root) {
  const auto* op = root.as<ops::FullyConnected>();
  if (op == nullptr || !op->permA.empty() || !op->permResult.empty()) return noMatch();
  const Value a = root.operand(0);
  const Value b = root.operand(1);
  const auto* known = b.definedBy<ops::Constant>();
  if (known == nullptr || b.rank() != 2 || (b.element() != I8 && b.element() != U8))
    return noMatch();
  const Axes swap = {1, 0};
  if (a.element() == I8 && b.element() == I8 && op->permB == swap) return noMatch();
  constexpr size_t kMostCorrections = 2;
  const std::span<const Value> extras = std::span(root.operands()).subspan(2);
  if (1 + kMostCorrections + extras.size() > kMaxFormulaOperands ||
      op->epilogue.instructions().size() + 2 * kMostCorrections > kMaxFormulaLength)
    return declined("its epilogue would be too long");

  Graph& graph = root.graph();
  const Tensor weights = op->permB == swap ? known->value : transposed(known->value, swap);
  const Value left = asSigned(a);
  const Value right = constant(graph, spilled(asSigned(weights)));
  const Value sums = graph.add(ops::FullyConnected{.permB = swap}, {left, right});
  std::vector<Value> corrections;
  if (a.element() == U8) corrections.push_back(constant(graph, scaledColumnSums(weights)));
  if (b.element() == U8)
    corrections.push_back(reduce(ops::Reduction::Sum, cast(left, I32), {a.rank() - 1}) * kSignBit);
  if (corrections.empty() && op->epilogue.empty()) return replaced(root, sums);
  return replaced(root, finishSums(sums, corrections, op->epilogue, extras));
}

}  // namespace

std::vector<Rule> loweringRules() {
  return {{.name = "lay-out-filters", .apply = layOutFilters},
          {.name = "sign-byte-product", .apply = signByteProduct}};
}

Axes channelsLast(int64_t rank) {
  Axes order = identityPermutation(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool hasThinGroups(const Operation& conv) {
  constexpr double kLeastFiltersPerGroup = 8;
  const auto groups = static_cast<double>(conv.as<ops::Conv>()->groups);
  return conv.operand(1).extent(0).estimate() / groups < kLeastFiltersPerGroup;
}

}  // namespace mir::cuda
