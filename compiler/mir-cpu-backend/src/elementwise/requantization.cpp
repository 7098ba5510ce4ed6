#include "elementwise/requantization.h"

#include <algorithm>

#include "mir/ir/functions.h"
#include "mir/ir/quantization.h"

namespace mir::cpu {
namespace {

std::optional<float> numberOf(const Instruction* instruction) {
  if (instruction == nullptr || instruction->kind != Instruction::Kind::Literal ||
      instruction->type != ElementType::F32 || std::isnan(instruction->literal.real()))
    return std::nullopt;
  return static_cast<float>(instruction->literal.real());
}

}  // namespace

const Instruction* FormulaCursor::next(Function function) const {
  return soleUse(*formula_, value_, function);
}

const Instruction* FormulaCursor::otherOf(Function function) const {
  const Instruction* call = next(function);
  if (call == nullptr) return nullptr;
  return &at(call->argumentSlots[call->argumentSlots[0] == value_ ? 1 : 0]);
}

void FormulaCursor::pass(Function function) {
  value_ = static_cast<int>(next(function) - formula_->instructions().data());
}

std::optional<Bounds> takeClamp(FormulaCursor& cursor) {
  const int start = cursor.value();
  Bounds bounds;
  if (cursor.next(Function::Relu) != nullptr) {
    bounds.low = 0;
    cursor.pass(Function::Relu);
  }
  if (const std::optional<float> low = numberOf(cursor.otherOf(Function::Max))) {
    bounds.low = std::max(bounds.low, *low);
    cursor.pass(Function::Max);
  }
  if (const std::optional<float> high = numberOf(cursor.otherOf(Function::Min))) {
    bounds.high = *high;
    cursor.pass(Function::Min);
  }
  return cursor.value() != start ? std::optional(bounds) : std::nullopt;
}

std::optional<Requantization> takeQuantize(FormulaCursor& cursor, const Bounds& bounds) {
  const Instruction* call = cursor.next(Function::Quantize);
  if (call == nullptr || !isByte(call->type) || call->argumentSlots[0] != cursor.value())
    return std::nullopt;
  const std::optional<float> scale = ordinaryScale(cursor.at(call->argumentSlots[1]));
  const Instruction& zeroPoint = cursor.at(call->argumentSlots[2]);
  if (!scale || zeroPoint.kind != Instruction::Kind::Literal) return std::nullopt;
  cursor.pass(Function::Quantize);

  const uint8_t flip = isSigned(call->type) ? kSignBit : 0;
  const auto zero = static_cast<int32_t>(zeroPoint.literal.integer()) + flip;
  const auto inSteps = [&](float bound) {
    return std::clamp<float>(bound / *scale, -zero, UINT8_MAX - zero);
  };
  return Requantization{.factor = 1 / *scale,
                        .low = inSteps(bounds.low),
                        .high = inSteps(bounds.high),
                        .zeroPoint = zero,
                        .flip = flip};
}

std::optional<float> ordinaryScale(const Instruction& instruction) {
  constexpr float kGreatest = 1e15F;
  const std::optional<float> scale = numberOf(&instruction);
  return scale && *scale >= 1 / kGreatest && *scale <= kGreatest ? scale : std::nullopt;
}

}  // namespace mir::cpu
