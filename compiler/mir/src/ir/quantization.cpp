#include "mir/ir/quantization.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/ir/functions.h"
#include "mir/ops/traits.h"

namespace mir {
namespace {

using enum ElementType;
using ops::Reduction;

// The sums as f32, times the scales of the two operands, which stay apart so that they can be
// exported as they came.
Formula scalingEpilogue() {
  Formula formula;
  const int sums = formula.cast(formula.operand(0, I32), F32);
  const std::array scales = {formula.operand(1, F32), formula.operand(2, F32)};
  formula.call(Function::Mul, std::array{sums, formula.call(Function::Mul, scales)});
  return formula;
}

// A parameter of the filters, as it broadcasts to a convolution's result.
Value alongChannels(Value parameter, int64_t rank) {
  const Dim count = product(parameter.shape());
  return count == 1 ? reshape(parameter, {}) : alongAxis(reshape(parameter, {count}), 1, rank);
}

bool isZero(Value zeroPoint) {
  const auto* known = zeroPoint.definedBy<ops::Constant>();
  return known != nullptr && known->value.toIntegers() == Extents(known->value.size(), 0);
}

Value columnSumsOf(Value b) {
  const auto* known = b.definedBy<ops::Constant>();
  if (known == nullptr || b.rank() != 2)
    return reduce(Reduction::Sum, cast(b, I32), {b.rank() - 2});
  const int64_t columns = known->value.shape()[1];
  const std::span<const uint8_t> bytes = known->value.elements<uint8_t>();
  const bool hasSign = b.element() == I8;
  Extents sums(columns);
  for (int64_t first = 0; first < std::ssize(bytes); first += columns) {
    for (int64_t j = 0; j < columns; ++j)
      sums[j] += hasSign ? static_cast<int8_t>(bytes[first + j]) : bytes[first + j];
  }
  return constant(b.graph(), Tensor::ofIntegers(I32, {columns}, sums));
}

int spellQuantization(Formula& formula, const Instruction& call, std::span<const int> arguments) {
  const auto apply = [&](Function function, auto... registers) {
    return formula.call(function, std::array{registers...});
  };
  const int scale = arguments[1];
  const int zeroPoint = formula.cast(arguments[2], F32);
  if (call.function == Function::Dequantize)
    return apply(Function::Mul, apply(Function::Sub, formula.cast(arguments[0], F32), zeroPoint),
                 scale);
  const auto [lowest, highest] = rangeOf(call.type);
  const int steps = apply(Function::Round, apply(Function::Div, arguments[0], scale));
  const int shifted = apply(Function::Add, steps, zeroPoint);
  const int raised = apply(Function::Max, shifted, formula.literal(Scalar::ofReal(lowest), F32));
  const int clamped = apply(Function::Min, raised, formula.literal(Scalar::ofReal(highest), F32));
  return formula.cast(clamped, call.type);
}

}  // namespace

IntegerRange rangeOf(ElementType type) {
  const auto identity = [&](Reduction kind) {
    return castScalar(identityOf(kind, type), type, F64).real();
  };
  return {identity(Reduction::Max), identity(Reduction::Min)};
}

bool variesOnlyAlong(const Shape& shape, int64_t rank, AxisRange axes) {
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    const int64_t axis = rank - std::ssize(shape) + i;
    if (shape[i] != 1 && (axis < axes.first || axis >= axes.last)) return false;
  }
  return true;
}

Value Quantized::zeroPointOrZero() const { return zeroPoint ? zeroPoint : scalarLike(values, 0); }

bool Quantized::variesOnlyAlong(AxisRange axes) const {
  const auto suits = [&](Value parameter) {
    return !parameter || mir::variesOnlyAlong(parameter.shape(), values.rank(), axes);
  };
  return suits(scale) && suits(zeroPoint);
}

Quantized Quantized::transposed(const Axes& perm) const {
  const auto follow = [&](Value parameter) {
    if (!parameter || parameter.rank() == 0) return parameter;
    return transpose(withRank(parameter, values.rank()), perm);
  };
  return {transpose(values, perm), follow(scale), follow(zeroPoint)};
}

Value quantize(Value x, Value scale, Value zeroPoint) {
  constexpr int kMostBits = 16;
  const ElementType type = zeroPoint.element();
  if (x.element() == F32 && bitsOf(type) <= kMostBits)
    return apply(Function::Quantize, {x, scale, zeroPoint});
  const auto [lowest, highest] = rangeOf(type);
  const Value steps = cast(apply(Function::Round, {x / scale}), accumulatorOf(x.element()));
  const Value raised = maximum(steps + cast(zeroPoint, steps.element()), scalarLike(steps, lowest));
  return cast(minimum(raised, scalarLike(steps, highest)), type);
}

Value dequantize(const Quantized& x) {
  const ElementType type = x.values.element();
  const Value scale = cast(x.scale, F32);
  const bool isPlainInteger = isInteger(type) && (bitsOf(type) < 32 || type == I32);
  if (isPlainInteger && x.zeroPointOrZero().element() == type)
    return apply(Function::Dequantize, {x.values, scale, x.zeroPointOrZero()});
  const Value values = cast(x.values, F32);
  return (x.zeroPoint ? values - cast(x.zeroPoint, F32) : values) * scale;
}

std::optional<Quantized> matchDequantized(Value value) {
  const Operation& producer = value.producer();
  if (!producer.is(Function::Dequantize) || producer.operand(0).shape() != value.shape())
    return std::nullopt;
  return Quantized{producer.operand(0), producer.operand(1), producer.operand(2)};
}

Quantized quantizeDynamically(Value x, std::optional<Axes> axes) {
  const auto extreme = [&](Reduction kind) {
    if (axes) return reduce(kind, x, *axes);
    return reshape(reduce(kind, x, identityPermutation(x.rank())), {});
  };
  const Value zero = scalarLike(x, 0);
  const Value low = minimum(extreme(Reduction::Min), zero);
  const Value range = maximum(extreme(Reduction::Max), zero) - low;
  const Value scale =
      select(apply(Function::Equal, {range, zero}), scalarLike(x, 1), range / UINT8_MAX);
  const Value zeroPoint = quantize(zero - low, scale, scalar(x.graph(), U8, 0));
  return {quantize(x, scale, zeroPoint), scale, zeroPoint};
}

Value quantizedProduct(const Quantized& a, const Quantized& b) {
  return a.values.graph().add(ops::IntegerProduct{scalingEpilogue()},
                              {a.values, b.values, a.zeroPointOrZero(), b.zeroPointOrZero(),
                               cast(a.scale, F32), cast(b.scale, F32)});
}

Value quantizedConv(const Quantized& x, const Quantized& weights, const ops::Window& window,
                    int64_t groups) {
  const int64_t rank = x.values.rank();
  return x.values.graph().add(
      ops::IntegerConv{.window = window, .groups = groups, .epilogue = scalingEpilogue()},
      {x.values, weights.values, x.zeroPointOrZero(),
       alongChannels(weights.zeroPointOrZero(), rank), cast(x.scale, F32),
       alongChannels(cast(weights.scale, F32), rank)});
}

Value productOfBytes(Value a, Value b, Value aZeroPoint, Value bZeroPoint) {
  Value sums = fullyConnected(a, b);
  if (!isZero(aZeroPoint)) sums = sums - cast(aZeroPoint, I32) * columnSumsOf(b);
  if (isZero(bZeroPoint)) return sums;
  const Value centred = cast(a, I32) - cast(aZeroPoint, I32);
  return sums - reduce(Reduction::Sum, centred, {a.rank() - 1}) * cast(bZeroPoint, I32);
}

bool callsQuantization(const Op& op) {
  if (const auto* call = std::get_if<ops::Apply>(&op)) return isQuantization(call->function);
  const Formula* formula = formulaHeldBy(op);
  return formula != nullptr &&
         std::any_of(formula->instructions().begin(), formula->instructions().end(),
                     [](const Instruction& each) { return isQuantization(each.function); });
}

Formula withoutQuantization(const Formula& formula) {
  Formula plain;
  std::vector<int> registers;
  const auto translate = [&](const Instruction& instruction) {
    if (instruction.kind == Instruction::Kind::Operand)
      return plain.operand(instruction.operand, instruction.type);
    if (instruction.kind == Instruction::Kind::Literal)
      return plain.literal(instruction.literal, instruction.type);
    std::vector<int> arguments;
    for (const int argument : instruction.arguments()) arguments.push_back(registers[argument]);
    if (instruction.function == Function::Cast) return plain.cast(arguments[0], instruction.type);
    if (isQuantization(instruction.function))
      return spellQuantization(plain, instruction, arguments);
    return plain.call(instruction.function, arguments);
  };
  for (const Instruction& instruction : formula.instructions())
    registers.push_back(translate(instruction));
  return registers.empty() ? plain : plain.endingAt(registers.back());
}

}  // namespace mir
