#pragma once

// Matrix products.

#include <cmath>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/ir/quantization.h"
#include "mir/ir/ragged.h"
#include "ops/facts.h"
#include "ops/families/reductions.h"

namespace mir {

struct MultipliesMatrices {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::RowMajor;

  static Shape productShape(const Shape& a, const Shape& b, TypeChecker& checker) {
    if (a.size() < 2 || b.size() < 2)
      fail("a product needs matrices, not the shapes {} and {}", toString(a), toString(b));
    checker.require(a.back(), Requirement::Relation::Equal, b[b.size() - 2], [&] {
      return fmt::format("the inner dimensions of {} and {} must agree", toString(a), toString(b));
    });
    Shape shape = checker.broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
    shape.insert(shape.end(), {a[a.size() - 2], b.back()});
    return shape;
  }
};

template <>
struct Facts<ops::FullyConnected> : MultipliesMatrices {
  static constexpr size_t kFirstExtraOperand = 2;
  static constexpr auto kEpilogue = &ops::FullyConnected::epilogue;
  static ElementType rawElement(ElementType first) {
    return isByte(first) ? ElementType::I32 : first;
  }

  static Type type(const ops::FullyConnected& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(2);
    const Type& a = in[0];
    const Type& b = in[1];
    checkNumeric(a);
    if (!isByte(a.element) || !isByte(b.element)) checkSameElement(a, b);
    if (op.scale != 1) checkFloat(a);
    const Shape shape = productShape(permutedIfAsked(a.shape, op.permA),
                                     permutedIfAsked(b.shape, op.permB), checker);
    const Type raw = {rawElement(a.element), permutedIfAsked(shape, op.permResult)};
    return checker.applyEpilogue(raw, op.epilogue, kFirstExtraOperand);
  }

  static Cost cost(const ops::FullyConnected& op, const OpSizes& sizes) {
    const double depth = sizes.extent(0, op.permA.empty() ? -1 : op.permA.back());
    return {.flops = 2 * depth * sizes.ofResult(), .stepsPerResult = depth};
  }

  static rounding::DotProduct rounding(const ops::FullyConnected& op, Shapes in) {
    const Axes left = permuted(identityPermutation(std::ssize(in[0])), op.permA);
    const Axes right = permuted(identityPermutation(std::ssize(in[1])), op.permB);
    return {.leftAxis = left.back(), .rightAxis = right[right.size() - 2]};
  }

 private:
  static Shape permutedIfAsked(const Shape& shape, const Axes& perm) {
    if (!perm.empty()) checkPermutation(perm, std::ssize(shape));
    return permuted(shape, perm);
  }
};

template <>
struct Facts<ops::PackedProduct> : MultipliesMatrices {
  static constexpr size_t kFirstExtraOperand = 4;
  static constexpr auto kEpilogue = &ops::PackedProduct::epilogue;
  static ElementType rawElement(ElementType first) { return first; }

  static Type type(const ops::PackedProduct& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(kFirstExtraOperand);
    const Type& a = in[0];
    checkFloat(a);
    if (op.bits != 2 && op.bits != 4 && op.bits != 8)
      fail("bits is {}, but must be 2, 4 or 8", op.bits);
    if (op.block < kBitsInByte || op.block % kBitsInByte != 0)
      fail("the block is {}, but must be a multiple of 8", op.block);
    if (op.depth < 1) fail("the depth is {}, but must be positive", op.depth);
    if (in[1].rank() != 3) fail("the weights must have 3 axes, not {}", in[1].rank());
    const Dim& columns = in[1].shape[0];
    const Dim blocks = (op.depth - 1) / op.block + 1;
    const Dim bytes = op.block / kBitsInByte * op.bits;
    const ElementType zeros = in[3].element == ElementType::U8 ? ElementType::U8 : a.element;
    checkSameType("the weights", in[1], {ElementType::U8, {columns, blocks, bytes}});
    checkSameType("the scales", in[2], {a.element, {columns, blocks}});
    checkSameType("the zero points", in[3], {zeros, {columns, blocks}});
    const Type raw = {a.element, productShape(a.shape, {op.depth, columns}, checker)};
    return checker.applyEpilogue(raw, op.epilogue, kFirstExtraOperand);
  }

  static Cost cost(const ops::PackedProduct& op, const OpSizes& sizes) {
    const auto depth = static_cast<double>(op.depth);
    return {.flops = 2 * depth * sizes.ofResult(), .stepsPerResult = depth};
  }

  static rounding::AsUnfused rounding(const ops::PackedProduct& /*op*/, Shapes /*in*/) {
    return {};
  }

  static Value unfuse(const ops::PackedProduct& op, Graph& graph, std::span<const Value> operands) {
    const Value a = operands[0];
    const Value bytes = unsqueeze(operands[1], 3);
    const Value shifts =
        cast(iota(graph, kBitsInByte / op.bits), ElementType::U8) * static_cast<double>(op.bits);
    const Value shifted = apply(Function::ShiftRight, {bytes, shifts});
    const Value numbers = apply(Function::And, {shifted, scalarLike(bytes, (1 << op.bits) - 1)});
    const ElementType wide = accumulatorOf(a.element());
    const auto ofBlock = [&](Value x) { return unsqueeze(unsqueeze(cast(x, wide), 2), 3); };
    const Value weights = (cast(numbers, wide) - ofBlock(operands[3])) * ofBlock(operands[2]);
    const Shape rows = {bytes.extent(0), bytes.extent(1) * op.block};
    const Value matrix = slice(reshape(cast(weights, a.element()), rows), 1, 0, op.depth);
    return fullyConnected(a, transposeMatrices(matrix));
  }

 private:
  static constexpr int64_t kBitsInByte = 8;
};

template <>
struct Facts<ops::Attention> : MultipliesMatrices {
  // Its formula changes the scores, and not the result.
  static constexpr size_t kFirstExtraOperand = 3;
  static constexpr std::nullptr_t kEpilogue = nullptr;
  static ElementType rawElement(ElementType first) { return first; }

  static Type type(const ops::Attention& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(3);
    const Type& queries = in[0];
    const Type& values = in[2];
    checkFloat(queries);
    checkSameElement(queries, in[1]);
    checkSameElement(queries, values);
    Shape keys = in[1].shape;
    if (keys.size() >= 2) std::swap(keys[keys.size() - 2], keys.back());
    const Type scores = {queries.element, productShape(queries.shape, keys, checker)};
    checkSameElement(checker.applyEpilogue(scores, op.scores, kFirstExtraOperand), scores);
    return {scores.element, productShape(scores.shape, values.shape, checker)};
  }

  static Cost cost(const ops::Attention& op, const OpSizes& sizes) {
    const double keys = sizes.extent(1, -2);
    const double depth = sizes.extent(1, -1);
    const double valueWidth = sizes.extent(2, -1);
    const double scores = sizes.ofResult() / std::max(valueWidth, 1.0) * keys;
    const double flopsPerScore =
        2 * depth + flopsOf(op.scores) + Facts<ops::Softmax>::kFlopsPerElement + 2 * valueWidth;
    return {.flops = scores * flopsPerScore, .stepsPerResult = keys * depth};
  }

  static rounding::AsUnfused rounding(const ops::Attention& /*op*/, Shapes /*in*/) { return {}; }

  static Value unfuse(const ops::Attention& op, Graph& graph, std::span<const Value> operands) {
    const Value keys = operands[1];
    const Value values = operands[2];
    Axes swap = identityPermutation(keys.rank());
    std::swap(swap[swap.size() - 2], swap.back());
    const ops::FullyConnected first = {.scale = op.scale, .permB = swap, .epilogue = op.scores};
    std::vector<Value> firstOperands = {operands[0], keys};
    firstOperands.insert(firstOperands.end(), operands.begin() + kFirstExtraOperand,
                         operands.end());
    const Value scores = addUnfused(graph, first, std::move(firstOperands));

    Value weights = graph.add(ops::Softmax{.axis = scores.rank() - 1}, {scores});
    if (op.zeroNaN)
      weights = select(apply(Function::IsNaN, {weights}), scalarLike(weights, 0), weights);
    return fullyConnected(cast(weights, values.element()), values);
  }
};

template <>
struct Facts<ops::RaggedAttention> : MultipliesMatrices {
  static constexpr size_t kStarts = 3;
  static constexpr size_t kFirstExtraOperand = 4;
  static constexpr std::nullptr_t kEpilogue = nullptr;
  static ElementType rawElement(ElementType first) { return first; }

  static Type type(const ops::RaggedAttention& op, TypeChecker& checker) {
    const std::span<const Type> in = op.scores.empty() ? checker.take(kFirstExtraOperand)
                                                       : checker.takeAtLeast(kFirstExtraOperand);
    const Type& queries = in[0];
    checkFloat(queries);
    checkAxis(1, queries);
    for (const Type& other : in.subspan(1, 2)) {
      checkSameButForExtents("the keys and values", other, queries);
      checker.unify(other.shape[other.rank() - 2], queries.shape[other.rank() - 2],
                    [] { return "the queries, keys and values must be equally many"; });
    }
    checkSameButForExtents("the starts", in[kStarts], {ElementType::I64, {0}});
    checker.requireNonNegative({in[kStarts].shape[0] - 1, op.longest});

    Shape keys = in[1].shape;
    std::swap(keys[keys.size() - 2], keys.back());
    const Shape scores = productShape(queries.shape, keys, checker);
    std::vector<ElementType> elements = {queries.element};
    for (const Type& extra : in.subspan(kFirstExtraOperand)) {
      Shape shape = scores;
      const bool isWhole = isPerToken(op, elements.size());
      shape[shape.size() - (isWhole ? 2 : 1)] = isWhole ? 1 : op.longest;
      checker.requireBroadcast(extra.shape, shape);
      elements.push_back(extra.element);
    }
    int64_t previous = 0;
    for (const int64_t number : op.perToken) {
      if (number <= std::exchange(previous, number) || number >= std::ssize(elements))
        fail("per_token {} must rise, and name operands of the scores", listOf(op.perToken));
    }
    if (!op.scores.empty()) {
      checkFormulaOperands(op.scores, elements);
      checkSameElement({op.scores.resultType(), {}}, queries);
    }
    return {queries.element, productShape(scores, in[2].shape, checker)};
  }

  // As if the sequences were equally long.
  static Cost cost(const ops::RaggedAttention& op, const OpSizes& sizes) {
    OpSizes ofOne = sizes;
    std::vector<double>& keys = ofOne.operandShapes[1];
    keys[keys.size() - 2] /= std::max(sizes.ofOperand(kStarts) - 1, 1.0);
    return Facts<ops::Attention>::cost({.scores = op.scores}, ofOne);
  }

  static rounding::AsUnfused rounding(const ops::RaggedAttention& /*op*/, Shapes /*in*/) {
    return {};
  }

  // Each sequence is padded to the longest, with tokens of zeros.
  static Value unfuse(const ops::RaggedAttention& op, Graph& graph,
                      std::span<const Value> operands) {
    const int64_t axis = operands[0].rank() - 2;
    const Dim& count = operands[0].extent(axis);
    const Value starts = operands[kStarts];
    const Dim sequences = starts.extent(0) - 1;
    const Value ends = unsqueeze(slice(starts, 0, 1, sequences), 1);
    const Value places = unsqueeze(slice(starts, 0, 0, sequences), 1) + iota(graph, op.longest);
    const Value isToken = less(places, ends);
    const auto padded = [&](Value x) {
      Shape shape = x.shape();
      shape[axis] = count;
      x = broadcastTo(x, shape);
      shape[axis] = 1;
      const Value all = concat({x, broadcastTo(scalarLike(x, 0), shape)}, axis);
      return gather(all, {select(isToken, places, dimValue(graph, count))}, axis);
    };

    const Value keys = transposeMatrices(padded(operands[1]));
    std::vector<Value> terms = {scaled(fullyConnected(padded(operands[0]), keys), op.scale)};
    for (const Value extra : operands.subspan(kFirstExtraOperand)) {
      const Value aligned = withRank(extra, axis + 2);
      terms.push_back(isPerToken(op, terms.size())
                          ? transposeMatrices(padded(transposeMatrices(aligned)))
                          : padded(aligned));
    }
    const Value raw = op.scores.empty() ? terms[0] : spellOut(graph, op.scores, terms);
    const Value scores = select(unsqueeze(isToken, 1), raw, scalarLike(raw, -HUGE_VAL));
    Value weights = graph.add(ops::Softmax{.axis = scores.rank() - 1}, {scores});
    if (op.zeroNaN)
      weights = select(apply(Function::IsNaN, {weights}), scalarLike(weights, 0), weights);
    const Value results = fullyConnected(weights, padded(operands[2]));

    const Value tokens = iota(graph, count);
    const Value hasEnded = cast(apply(Function::LessOrEqual, {ends, tokens}), ElementType::I64);
    const Value sequence = squeeze(reduce(ops::Reduction::Sum, hasEnded, {0}), 0);
    return gather(results, {sequence, tokens - gather(starts, {sequence}, 0)}, axis);
  }
};

}  // namespace mir
