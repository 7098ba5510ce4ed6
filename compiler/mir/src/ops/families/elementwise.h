#pragma once

// Ops that compute each element from the elements at the same position.

#include "ops/facts.h"

namespace mir {

struct ElementwiseKernel {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;
};

template <>
struct Facts<ops::Apply> : ElementwiseKernel {
  static Type type(const ops::Apply& op, TypeChecker& checker) {
    const ElementType element = resultElement(op.function, checker.elements());
    return {element, checker.broadcast(checker.operands())};
  }

  static Cost cost(const ops::Apply& /*op*/, const OpSizes& sizes) {
    return {.flops = sizes.ofResult(), .stepsPerResult = 1};
  }

  static Rounding rounding(const ops::Apply& op, Shapes /*in*/) {
    if (op.function == Function::Quantize) return rounding::Quantization{};
    const Accuracy accuracy = accuracyOf(op.function);
    if (accuracy == Accuracy::Exact) return rounding::Exact{};
    if (accuracy == Accuracy::CorrectlyRounded) return rounding::Arithmetic{};
    return rounding::Approximation{accuracy};
  }

  static Formula formula(const ops::Apply& op, std::span<const ElementType> operands) {
    Formula formula;
    std::vector<int> arguments;
    for (size_t i = 0; i < operands.size(); ++i)
      arguments.push_back(formula.operand(static_cast<int>(i), operands[i]));
    return formula.endingAt(formula.call(op.function, arguments));
  }
};

template <>
struct Facts<ops::Cast> : ElementwiseKernel {
  static Type type(const ops::Cast& op, TypeChecker& checker) {
    return {op.to, checker.takeOne().shape};
  }

  static Cost cost(const ops::Cast& /*op*/, const OpSizes& sizes) {
    return {.flops = sizes.ofResult(), .stepsPerResult = 1};
  }

  static rounding::Conversion rounding(const ops::Cast& /*op*/, Shapes /*in*/) { return {}; }

  static Formula formula(const ops::Cast& op, std::span<const ElementType> operands) {
    Formula formula;
    const int x = formula.operand(0, operands[0]);
    return formula.endingAt(formula.cast(x, op.to));
  }
};

template <>
struct Facts<ops::Bitcast> : ElementwiseKernel, MovesElements {
  static Type type(const ops::Bitcast& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    if (bitsOf(op.to) != bitsOf(x.element))
      fail("{} and {} differ in width", nameOf(x.element), nameOf(op.to));
    return {op.to, x.shape};
  }
};

template <>
struct Facts<ops::Elementwise> : ElementwiseKernel {
  static constexpr size_t kFirstExtraOperand = 1;
  static constexpr std::nullptr_t kEpilogue = nullptr;
  static ElementType rawElement(ElementType first) { return first; }

  static Type type(const ops::Elementwise& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.takeAtLeast(1);
    if (op.formula.empty()) fail("the formula is empty");
    checkFormulaOperands(op.formula, checker.elements());
    return {op.formula.resultType(), checker.broadcast(in)};
  }

  static Cost cost(const ops::Elementwise& op, const OpSizes& sizes) {
    return {.flops = sizes.ofResult() * flopsOf(op.formula), .stepsPerResult = 1};
  }

  static rounding::AsUnfused rounding(const ops::Elementwise& /*op*/, Shapes /*in*/) { return {}; }

  static Value unfuse(const ops::Elementwise& op, Graph& graph, std::span<const Value> operands) {
    return spellOut(graph, op.formula, operands);
  }

  static Formula formula(const ops::Elementwise& op, std::span<const ElementType> /*operands*/) {
    return op.formula;
  }
};

}  // namespace mir
