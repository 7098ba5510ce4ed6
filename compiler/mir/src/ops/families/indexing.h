#pragma once

// Ops that copy elements to other positions.

#include "dims/sums.h"
#include "mir/builder.h"
#include "ops/facts.h"

namespace mir {

/// The shape of data[:, ..., index0, index1, ...], where the indices start at `axis`.
inline Shape gatheredShape(const Type& data, int64_t axis, std::span<const Type> indices,
                           TypeChecker& checker) {
  checkAxis(axis, data);
  checkAxis(axis + std::ssize(indices) - 1, data);
  for (const Type& index : indices) {
    if (index.element != ElementType::I64 && index.element != ElementType::I32)
      fail("indices must have type i32 or i64, not {}", nameOf(index.element));
  }
  Shape shape = checker.broadcast(indices);
  shape.insert(shape.begin(), data.shape.begin(), data.shape.begin() + axis);
  shape.insert(shape.end(), data.shape.begin() + axis + std::ssize(indices), data.shape.end());
  return shape;
}

template <>
struct Facts<ops::Concat> : MovesElements {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;

  static Type type(const ops::Concat& op, TypeChecker& checker) {
    const std::span<const Type> parts = checker.takeAtLeast(1);
    checkAxis(op.axis, parts[0]);
    Type result = parts[0];
    Shape lengths = {result.shape[op.axis]};
    for (const Type& part : parts.subspan(1)) {
      const auto what = [&] {
        return fmt::format("{} and {} must agree except on axis {}", parts[0].toString(),
                           part.toString(), op.axis);
      };
      if (part.element != result.element || part.rank() != result.rank()) throw Error(what());
      for (int64_t axis = 0; axis < result.rank(); ++axis) {
        Dim& extent = result.shape[axis];
        if (axis == op.axis) {
          lengths.push_back(part.shape[axis]);
        } else {
          extent = checker.unify(extent, part.shape[axis], what);
        }
      }
    }
    result.shape[op.axis] = sumOf(lengths);
    return result;
  }
};

template <>
struct Facts<ops::UpdateCache> : MovesElements {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::RowMajor;

  static Type type(const ops::UpdateCache& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.take(3);
    const Type& past = in[0];
    const Type& fresh = in[1];
    const Type& starts = in[2];
    const auto what = [&] {
      return fmt::format("{} and {} must have 4 axes, and agree except on axis 2", past.toString(),
                         fresh.toString());
    };
    if (past.element != fresh.element || past.rank() != 4 || fresh.rank() != 4) throw Error(what());
    Type result = fresh;
    for (const size_t axis : {0, 1, 3})
      result.shape[axis] = checker.unify(past.shape[axis], fresh.shape[axis], what);
    result.shape[2] = op.extent;
    checker.requireNonNegative(result.shape);
    const auto whatStarts = [&] {
      return fmt::format("the starts {} must be one i64 for each row", starts.toString());
    };
    if (starts.element != ElementType::I64 || starts.rank() != 1) throw Error(whatStarts());
    checker.unify(starts.shape[0], result.shape[0], whatStarts);
    return result;
  }
};

template <>
struct Facts<ops::Gather> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfFirstOperand;

  static Type type(const ops::Gather& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(2);
    return {in[0].element, gatheredShape(in[0], op.axis, in.subspan(1), checker)};
  }

  static Cost cost(const ops::Gather& /*op*/, const OpSizes& /*sizes*/) {
    return {.flops = 0, .stepsPerResult = 1, .readsSparsely = true};
  }

  static rounding::Exact rounding(const ops::Gather& /*op*/, Shapes /*in*/) { return {}; }
};

template <>
struct Facts<ops::GatherSum> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfFirstOperand;
  static constexpr size_t kFirstIndex = 3;

  static Type type(const ops::GatherSum& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(kFirstIndex + 1);
    const Type& data = in[0];
    checkFloat(data);
    checkSameElement(data, in[1]);
    if (in[2].element != ElementType::Bool) fail("the mask {} must be bool", in[2].toString());
    const std::span<const Type> indices = in.subspan(kFirstIndex);
    Type result = {data.element, gatheredShape(data, op.axis, indices, checker)};
    const int64_t end = result.rank() - (data.rank() - op.axis - std::ssize(indices));
    Shape ofIndices(result.shape.size(), 1);
    std::copy(result.shape.begin() + op.axis, result.shape.begin() + end,
              ofIndices.begin() + op.axis);
    checker.requireBroadcast(in[1].shape, ofIndices);
    checker.requireBroadcast(in[2].shape, ofIndices);
    int64_t next = op.axis;
    for (const int64_t axis : op.axes) {
      if (axis < next || axis >= end)
        fail("the axes {} must rise, and be those of the indices", listOf(op.axes));
      result.shape[axis] = 1;
      next = axis + 1;
    }
    return result;
  }

  static Cost cost(const ops::GatherSum& op, const OpSizes& sizes) {
    size_t indexRank = 0;
    const auto indices = std::span(sizes.operandShapes).subspan(kFirstIndex);
    for (const std::vector<double>& shape : indices) indexRank = std::max(indexRank, shape.size());
    double terms = 1;
    for (const int64_t axis : op.axes) {
      const size_t fromEnd = op.axis + indexRank - axis;
      double extent = 1;
      for (const std::vector<double>& shape : indices) {
        if (fromEnd <= shape.size()) extent = std::max(extent, shape[shape.size() - fromEnd]);
      }
      terms *= extent;
    }
    return {.flops = 2 * terms * sizes.ofResult(), .stepsPerResult = terms, .readsSparsely = true};
  }

  static rounding::AsUnfused rounding(const ops::GatherSum& /*op*/, Shapes /*in*/) { return {}; }

  static Value unfuse(const ops::GatherSum& op, Graph& graph, std::span<const Value> operands) {
    const std::vector indices(operands.begin() + kFirstIndex, operands.end());
    const Value weighted = gather(operands[0], indices, op.axis) * operands[1];
    const Value terms = select(operands[2], weighted, scalarLike(weighted, 0));
    return graph.add(ops::Reduce{ops::Reduction::Sum, op.axes}, {terms});
  }
};

template <>
struct Facts<ops::Scatter> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;

  static Type type(const ops::Scatter& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(3);
    const Type& data = in[0];
    const Type& updates = in[1];
    checkSameElement(data, updates);
    if (op.kind == ops::Reduction::Mean) fail("a scatter can't take the mean");
    const Shape shape = gatheredShape(data, op.axis, in.subspan(2), checker);
    const auto what = [&] {
      return fmt::format("the updates {} must have the shape {}", updates.toString(),
                         toString(shape));
    };
    if (shape.size() != updates.shape.size()) throw Error(what());
    for (size_t axis = 0; axis < shape.size(); ++axis)
      checker.unify(updates.shape[axis], shape[axis], what);
    return data;
  }

  static Cost cost(const ops::Scatter& op, const OpSizes& sizes) {
    return {.flops = op.reduces ? sizes.ofOperand(1) : 0, .stepsPerResult = 1};
  }

  // Every update may fall on one element.
  static Rounding rounding(const ops::Scatter& op, Shapes in) {
    if (!op.reduces) return rounding::Exact{};
    return roundingOfReduction(op.kind, elementCount(in[1]));
  }
};

}  // namespace mir
