#include "gemm/activation.h"

#include <algorithm>
#include <cmath>

namespace mir::cpu {
namespace {

// A register as a function of operand 0. The parts of an Activation can only be added in order.
struct Form {
  enum class Stage : uint8_t { Itself, Sloped, Shifted, Clamped, Scaled, Offset };

  Stage stage = Stage::Itself;
  Activation activation = {};
};
using Stage = Form::Stage;

// Far from overflow either way, so that two factors may be multiplied first.
bool isOrdinary(float factor) { return std::abs(factor) >= 1e-6F && std::abs(factor) <= 1e6F; }

std::optional<Form> times(Form form, float factor) {
  if (!isOrdinary(factor)) return std::nullopt;
  if (form.stage == Stage::Itself) {
    form.stage = Stage::Sloped;
    form.activation.slope = factor;
    return form;
  }
  if (form.stage != Stage::Clamped && form.stage != Stage::Scaled) return std::nullopt;
  form.stage = Stage::Scaled;
  form.activation.factor *= factor;
  return isOrdinary(form.activation.factor) ? std::optional(form) : std::nullopt;
}

std::optional<Form> plus(Form form, float addend) {
  if (form.stage == Stage::Shifted || form.stage == Stage::Offset) return std::nullopt;
  const bool isClamped = form.stage >= Stage::Clamped;
  (isClamped ? form.activation.offset : form.activation.intercept) = addend;
  form.stage = isClamped ? Stage::Offset : Stage::Shifted;
  return form;
}

std::optional<Form> clamped(Form form, float low, float high) {
  if (form.stage > Stage::Clamped) return std::nullopt;
  form.stage = Stage::Clamped;
  form.activation.low = std::clamp(form.activation.low, low, high);
  form.activation.high = std::clamp(form.activation.high, low, high);
  return form;
}

std::optional<Form> gated(Form form) {
  if (form.activation.gates || (form.stage != Stage::Clamped && form.stage != Stage::Scaled))
    return std::nullopt;
  form.stage = Stage::Scaled;
  form.activation.gates = true;
  return form;
}

std::optional<Form> withLiteral(Function function, const Form& form, float number, bool isFirst) {
  if (std::isnan(number)) return std::nullopt;
  if (function == Function::Mul) return times(form, number);
  if (function == Function::Add) return plus(form, number);
  if (function == Function::Max) return clamped(form, number, HUGE_VALF);
  if (function == Function::Min) return clamped(form, -HUGE_VALF, number);
  if (function == Function::Sub && isFirst) return plus(form, -number);
  // Before the clamp, a reciprocal's rounding would be magnified by the sum that follows.
  if (function == Function::Div && isFirst && form.stage >= Stage::Clamped)
    return times(form, 1 / number);
  return std::nullopt;
}

std::optional<Form> formOf(const Instruction& instruction, std::span<const Instruction> code,
                           std::span<const std::optional<Form>> forms) {
  if (instruction.type != ElementType::F32) return std::nullopt;
  if (instruction.kind == Instruction::Kind::Operand && instruction.operand == 0) return Form();
  const std::span<const int> arguments = instruction.arguments();
  if (arguments.size() == 1 && instruction.function == Function::Relu && forms[arguments[0]])
    return clamped(*forms[arguments[0]], 0, HUGE_VALF);
  if (arguments.size() != 2) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const std::optional<Form>& form = forms[arguments[side]];
    const int other = arguments[1 - side];
    if (!form) continue;
    if (code[other].kind == Instruction::Kind::Literal) {
      const auto number = static_cast<float>(code[other].literal.real());
      return withLiteral(instruction.function, *form, number, /*isFirst=*/side == 0);
    }
    const bool isTimesItself = instruction.function == Function::Mul && forms[other] &&
                               forms[other]->stage == Stage::Itself;
    if (isTimesItself) return gated(*form);
  }
  return std::nullopt;
}

// Whether operand 0 reaches the result only through this register.
bool isBottleneck(std::span<const Instruction> code, size_t candidate) {
  std::vector<bool> bypasses(code.size());
  for (size_t i = 0; i < code.size(); ++i) {
    if (i == candidate) continue;
    bypasses[i] = code[i].kind == Instruction::Kind::Operand && code[i].operand == 0;
    for (const int argument : code[i].arguments()) bypasses[i] = bypasses[i] || bypasses[argument];
  }
  return !bypasses.back();
}

}  // namespace

std::optional<PeeledActivation> peelActivation(const Formula& epilogue) {
  const std::span<const Instruction> code = epilogue.instructions();
  std::vector<std::optional<Form>> forms;
  for (const Instruction& instruction : code) forms.push_back(formOf(instruction, code, forms));
  for (size_t i = code.size(); i-- > 0;) {
    if (!forms[i] || forms[i]->stage < Stage::Clamped || !isBottleneck(code, i)) continue;
    Activation activation = forms[i]->activation;
    const bool onlyClamps =
        forms[i]->stage == Stage::Clamped && activation.slope == 1 && activation.intercept == 0;
    activation.kind = onlyClamps ? Activation::Kind::Clamp : Activation::Kind::General;
    const bool isAll = i + 1 == code.size();
    return PeeledActivation{activation,
                            isAll ? Formula() : epilogue.startingAt(static_cast<int>(i))};
  }
  return std::nullopt;
}

}  // namespace mir::cpu
