#pragma once

// Products and convolutions of 8-bit integers with zero points.

#include "mir/ir/quantization.h"
#include "ops/families/products.h"
#include "ops/families/windows.h"

namespace mir {

struct SumsIntegers {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr size_t kFirstExtraOperand = 4;
  static ElementType rawElement(ElementType /*first*/) { return ElementType::I32; }
  static rounding::Exact rounding(const auto& /*op*/, Shapes /*in*/) { return {}; }

  /// Of operand `side`, whose zero point may vary along `axes` of the result.
  static void checkZeroPoint(TypeChecker& checker, size_t side, const Shape& result,
                             AxisRange axes) {
    const Type& values = checker.operands()[side];
    const Type& zeroPoint = checker.operands()[2 + side];
    if (!isByte(values.element)) fail("8-bit integers are expected, not {}", values.toString());
    checkSameElement(values, zeroPoint);
    checker.requireBroadcast(zeroPoint.shape, result);
    if (!variesOnlyAlong(zeroPoint.shape, std::ssize(result), axes))
      fail("the zero point {} varies along the wrong axis", zeroPoint.toString());
  }
};

template <>
struct Facts<ops::IntegerProduct> : SumsIntegers {
  static constexpr ResultLayout kLayout = ResultLayout::RowMajor;
  static constexpr auto kEpilogue = &ops::IntegerProduct::epilogue;

  static Type type(const ops::IntegerProduct& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(kFirstExtraOperand);
    if (in[1].rank() != 2) fail("the right operand must be one matrix, not {}", in[1].toString());
    const Shape shape = MultipliesMatrices::productShape(in[0].shape, in[1].shape, checker);
    const int64_t last = std::ssize(shape) - 1;
    checkZeroPoint(checker, 0, shape, {0, last});
    checkZeroPoint(checker, 1, shape, {last, last + 1});
    return checker.applyEpilogue({ElementType::I32, shape}, op.epilogue, kFirstExtraOperand);
  }

  static Cost cost(const ops::IntegerProduct& /*op*/, const OpSizes& sizes) {
    return Facts<ops::FullyConnected>::cost({}, sizes);
  }
};

template <>
struct Facts<ops::IntegerConv> : SumsIntegers {
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;
  static constexpr auto kEpilogue = &ops::IntegerConv::epilogue;

  static Type type(const ops::IntegerConv& op, TypeChecker& checker) {
    checker.takeAtLeast(kFirstExtraOperand);
    const Shape shape = Facts<ops::Conv>::rawShape(op.window, op.groups, checker);
    checkZeroPoint(checker, 0, shape, {0, 1});
    checkZeroPoint(checker, 1, shape, {1, 2});
    return checker.applyEpilogue({ElementType::I32, shape}, op.epilogue, kFirstExtraOperand);
  }

  static Cost cost(const ops::IntegerConv& /*op*/, const OpSizes& sizes) {
    return Facts<ops::Conv>::cost({}, sizes);
  }
};

}  // namespace mir
