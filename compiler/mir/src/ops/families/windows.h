#pragma once

// Ops that slide a window over [batch, channel, spatial...].

#include <algorithm>

#include "ops/facts.h"

namespace mir {

struct SlidesWindow {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;

  /// Keeps the products of a window's strides, pads and positions within 64 bits.
  static constexpr int64_t kLargestStep = INT32_MAX;

  static void checkSpatialList(std::string_view name, const Extents& values, const Type& x) {
    const auto isSensible = [](int64_t value) { return value >= 1 && value <= kLargestStep; };
    if (std::ssize(values) != x.rank() - 2 ||
        !std::all_of(values.begin(), values.end(), isSensible)) {
      fail("{} {} must have a positive entry, below 2^31, for each spatial axis of {}", name,
           listOf(values), x.toString());
    }
  }

  static void checkPadSizes(const Shape& pads) {
    for (const Dim& pad : pads) {
      const int64_t size = pad.constant().value_or(0);
      if (size < -kLargestStep || size > kLargestStep)
        fail("the pads {} are too large", toString(pads));
    }
  }

  static void checkWindow(const ops::Window& window, const Type& x) {
    if (x.rank() < 3) fail("the input {} has no spatial axis", x.toString());
    checkSpatialList("strides", window.strides, x);
    checkSpatialList("dilations", window.dilations, x);
    if (window.padsBefore.size() != window.strides.size() ||
        window.padsAfter.size() != window.strides.size()) {
      fail("each spatial axis of {} needs two pads", x.toString());
    }
    checkPadSizes(window.padsBefore);
    checkPadSizes(window.padsAfter);
  }
};

template <>
struct Facts<ops::Pool> : SlidesWindow {
  static Type type(const ops::Pool& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    if (op.kind == ops::Pooling::Max) {
      checkNumeric(x);
    } else {
      checkFloat(x);
    }
    checkWindow(op.window, x);
    checkSpatialList("kernel", op.kernel, x);
    if (op.extents.size() != op.kernel.size()) fail("each spatial axis needs one result extent");
    checker.requireNonNegative(op.extents);
    Shape shape = {x.shape[0], x.shape[1]};
    shape.insert(shape.end(), op.extents.begin(), op.extents.end());
    return {x.element, shape};
  }

  static Cost cost(const ops::Pool& op, const OpSizes& sizes) {
    double taps = 1;
    for (const int64_t side : op.kernel) taps *= static_cast<double>(side);
    return {.flops = taps * sizes.ofResult(), .stepsPerResult = taps};
  }

  static Rounding rounding(const ops::Pool& op, Shapes /*in*/) {
    if (op.kind == ops::Pooling::Max) return rounding::Exact{};
    return rounding::Sum{.terms = elementCount(op.kernel)};
  }
};

template <>
struct Facts<ops::Conv> : SlidesWindow {
  static constexpr size_t kFirstExtraOperand = 2;
  static constexpr auto kEpilogue = &ops::Conv::epilogue;
  static ElementType rawElement(ElementType first) { return first; }

  static Type type(const ops::Conv& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(2);
    checkFloat(in[0]);
    checkSameElement(in[0], in[1]);
    const Shape shape = rawShape(op.window, op.groups, checker);
    return checker.applyEpilogue({in[0].element, shape}, op.epilogue, kFirstExtraOperand);
  }

  static Shape rawShape(const ops::Window& window, int64_t groups, TypeChecker& checker) {
    using enum Requirement::Relation;
    const std::span<const Type> in = checker.operands();
    checkWindow(window, in[0]);
    const Shape& x = in[0].shape;
    const Shape& weights = in[1].shape;
    const auto what = [&] {
      return fmt::format("weights {} in {} groups must suit the input {}", toString(weights),
                         groups, toString(x));
    };
    if (weights.size() != x.size() || groups < 1) throw Error(what());
    checker.require(x[1], Equal, weights[1] * groups, what);
    checker.require(floorDiv(weights[0], groups) * groups, Equal, weights[0], what);
    Shape shape = {x[0], weights[0]};
    for (size_t i = 0; i + 2 < x.size(); ++i) {
      const Dim padded = x[i + 2] + window.padsBefore[i] + window.padsAfter[i];
      const Dim span = (weights[i + 2] - 1) * window.dilations[i] + 1;
      checker.require(1, AtMost, weights[i + 2], what);
      checker.require(span, AtMost, padded + window.strides[i], what);
      shape.push_back(floorDiv(padded - span, window.strides[i]) + 1);
    }
    return shape;
  }

  static Cost cost(const ops::Conv& /*op*/, const OpSizes& sizes) {
    const double filters = std::max(sizes.extent(1, 0), 1.0);
    const double terms = sizes.ofOperand(1) / filters;
    return {.flops = 2 * terms * sizes.ofResult(), .stepsPerResult = terms};
  }

  static rounding::Convolution rounding(const ops::Conv& op, Shapes /*in*/) {
    return {.groups = op.groups};
  }
};

}  // namespace mir
