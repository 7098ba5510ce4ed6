#pragma once

// Ops without operands.

#include "ops/facts.h"

namespace mir {

template <>
struct Facts<ops::Input> : MovesElements {
  static constexpr OpKind kKind = OpKind::Given;

  static Type type(const ops::Input& op, TypeChecker& checker) {
    checker.take(0);
    return op.type;
  }
};

template <>
struct Facts<ops::Constant> : MovesElements {
  static constexpr OpKind kKind = OpKind::Given;

  static Type type(const ops::Constant& op, TypeChecker& checker) {
    checker.take(0);
    if (op.value.container() != Container::None || op.value.isOnDevice())
      fail("a constant must be an array on the host");
    return op.value.type();
  }
};

template <>
struct Facts<ops::Iota> : MovesElements {
  static constexpr OpKind kKind = OpKind::Table;

  static Type type(const ops::Iota& op, TypeChecker& checker) {
    checker.take(0);
    checker.requireNonNegative({op.extent});
    return {ElementType::I64, {op.extent}};
  }
};

template <>
struct Facts<ops::Dims> : MovesElements {
  static constexpr OpKind kKind = OpKind::Table;

  static Type type(const ops::Dims& op, TypeChecker& checker) {
    checker.take(0);
    if (isFloat(op.element)) fail("extents can't have type {}", nameOf(op.element));
    if (elementCount(op.shape) != std::ssize(op.values))
      fail("{} values can't fill the shape {}", op.values.size(), listOf(op.shape));
    return {op.element, Shape(op.shape.begin(), op.shape.end())};
  }
};

template <>
struct Facts<ops::Entropy> : MovesElements {
  static constexpr OpKind kKind = OpKind::Random;
  static constexpr ResultLayout kLayout = ResultLayout::RowMajor;

  static Type type(const ops::Entropy& /*op*/, TypeChecker& checker) {
    checker.take(0);
    return {ElementType::U64, {}};
  }
};

}  // namespace mir
