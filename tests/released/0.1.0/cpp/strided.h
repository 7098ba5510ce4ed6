// What the backends' kernels share: strided float32 elements, and formulas over them.
#pragma once

#include <mir/backend.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "check.h"

namespace app {

using Position = std::array<int64_t, kMaxRank>;

/// Moves to the next element in row-major order. False after the last.
inline bool stepForward(Position& position, const BoundView& view) {
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    if (++position[axis] < view.shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

inline int64_t distanceTo(const BoundView& view, const Position& position) {
  int64_t distance = 0;
  for (int axis = 0; axis < view.rank; ++axis) distance += position[axis] * view.strides[axis];
  return distance;
}

/// How some memory holds float32 elements: with the bits of `flipped` inverted.
struct Encoding {
  uint32_t flipped = 0;

  float load(const std::byte* data, int64_t index) const {
    uint32_t bits = 0;
    std::memcpy(&bits, data + index * int64_t{sizeof(bits)}, sizeof(bits));
    return std::bit_cast<float>(bits ^ flipped);
  }
  void store(std::byte* data, int64_t index, float value) const {
    const uint32_t bits = std::bit_cast<uint32_t>(value) ^ flipped;
    std::memcpy(data + index * int64_t{sizeof(bits)}, &bits, sizeof(bits));
  }
};

inline bool isAllFloat32(const Step& step) {
  const auto isFloat32 = [](const View& view) { return view.type.element == ElementType::F32; };
  return std::all_of(step.operands.begin(), step.operands.end(), isFloat32) &&
         std::all_of(step.results.begin(), step.results.end(), isFloat32);
}

/// Nothing for a function that these kernels lack.
inline std::optional<float> callFunction(Function function, float a, float b) {
  switch (function) {
    case Function::Add:
      return a + b;
    case Function::Sub:
      return a - b;
    case Function::Mul:
      return a * b;
    case Function::Div:
      return a / b;
    case Function::Relu:
      return std::max(a, 0.0F);
    case Function::Tanh:
      return std::tanh(a);
    default:
      return std::nullopt;
  }
}

inline bool canCompute(const Formula& formula) {
  const auto isKnown = [](const Instruction& instruction) {
    if (instruction.type != ElementType::F32) return false;
    switch (instruction.kind) {
      case Instruction::Kind::Operand:
      case Instruction::Kind::Literal:
        return true;
      case Instruction::Kind::Call:
        return callFunction(instruction.function, 1, 1).has_value();
      default:
        return false;
    }
  };
  return std::all_of(formula.instructions().begin(), formula.instructions().end(), isKnown);
}

/// `operand(k)` gives the element of the formula's operand k.
template <class Operand>
float computeFormula(const Formula& formula, const Operand& operand) {
  if (formula.empty()) return operand(0);
  std::array<float, kMaxFormulaLength> registers = {};
  size_t count = 0;
  for (const Instruction& instruction : formula.instructions()) {
    float& result = registers.at(count++);
    if (instruction.kind == Instruction::Kind::Operand) {
      result = operand(instruction.operand);
    } else if (instruction.kind == Instruction::Kind::Literal) {
      result = static_cast<float>(instruction.literal.real());
    } else {
      const float a = registers[instruction.arguments().front()];
      const float b = registers[instruction.arguments().back()];
      result = callFunction(instruction.function, a, b).value_or(NAN);
    }
  }
  return registers[count - 1];
}

/// Finishes one element of a product or convolution, whose first two operands are its own.
inline void storeWithEpilogue(const Formula& epilogue, float raw,
                              std::span<const BoundView> operands, const BoundView& result,
                              const Position& position, Encoding encoding) {
  const auto operand = [&](int index) {
    if (index == 0) return raw;
    const BoundView& view = operands[index + 1];
    return encoding.load(view.data, distanceTo(view, position));
  };
  encoding.store(result.data, distanceTo(result, position), computeFormula(epilogue, operand));
}

/// A kernel's own copy of a constant operand.
class KeptWeights {
 public:
  KeptWeights(View view, const Tensor& constant)
      : view_(std::move(view)), copy_(constant.clone()) {}

  /// Its elements are plain floats on the host.
  BoundView bind(const Bindings& bindings) const {
    BoundView bound = bindView(view_, bindings);
    const int64_t offsetBytes = view_.offset.evaluate(bindings) * int64_t{sizeof(float)};
    bound.data = const_cast<std::byte*>(copy_.data()) + offsetBytes;
    return bound;
  }

 private:
  View view_;
  Tensor copy_;
};

}  // namespace app
