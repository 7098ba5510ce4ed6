#include "converters/math/elementwise.h"

#include <cfloat>
#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"

namespace mir::onnx {
namespace {

using enum Function;
using Binary = std::function<Value(Value, Value)>;

// Before opset 7, b matches a's shape or, with broadcast=1, a run of its axes. a never expands.
Value legacyOperand(const Node& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (!node.flag("broadcast")) {
    if (a.rank() != b.rank())
      fail("without broadcast=1, {} and {} must have one shape", a.type().toString(),
           b.type().toString());
    requireBroadcastable(a, b.shape());
    return requireBroadcastable(b, a.shape());
  }
  if (product(b.shape()) == 1) return reshape(b, {});
  const int64_t axis = normalisedAxis(node.integer("axis", a.rank() - b.rank()), a.rank());
  if (axis + b.rank() > a.rank())
    fail("{} doesn't fit {} from axis {}", b.type().toString(), a.type().toString(), axis);
  Shape shape = b.shape();
  shape.resize(a.rank() - axis, 1);
  return requireBroadcastable(reshape(b, shape), a.shape());
}

Binary calling(Function function) {
  return [function](Value a, Value b) { return apply(function, {a, b}); };
}

Binary swapped(Function function) {
  return [function](Value a, Value b) { return apply(function, {b, a}); };
}

Value boolInput(Value x) {
  if (x.element() != ElementType::Bool) fail("a bool is expected, not {}", x.type().toString());
  return x;
}

Binary onBools(Function function) {
  return [function](Value a, Value b) { return apply(function, {boolInput(a), b}); };
}

bool survivesCast(Value x, ElementType to) {
  const auto* known = x.definedBy<ops::Constant>();
  if (known == nullptr || known->value.size() != 1) return false;
  const Scalar value = known->value.at(0);
  const auto asReal = [](Scalar s, ElementType type) {
    return castScalar(s, type, ElementType::F64);
  };
  const Scalar converted = castScalar(value, x.element(), to);
  return castScalar(converted, to, x.element()) == value &&
         asReal(converted, to) == asReal(value, x.element());
}

// The result has the base's type, but the exponent keeps its own value.
Value power(Value base, Value exponent) {
  ElementType common = base.element();
  if (exponent.element() != common && !survivesCast(exponent, common)) {
    common = isFloat(common) || isFloat(exponent.element()) ? ElementType::F64 : ElementType::I64;
  }
  return cast(apply(Pow, {cast(base, common), cast(exponent, common)}), base.element());
}

Value foldInputs(const Node& node, Function function) {
  Value total;
  for (const Value x : node.inputs()) total = total ? apply(function, {total, x}) : x;
  return total;
}

Value lowerBitShift(const Node& node) {
  const std::string direction = node.text("direction");
  if (direction != "LEFT" && direction != "RIGHT")
    fail("the direction {} is neither LEFT nor RIGHT", quote(direction));
  return apply(direction == "LEFT" ? ShiftLeft : ShiftRight, {node.input(0), node.input(1)});
}

Value lowerIsInf(const Node& node) {
  const Value x = node.input(0);
  const auto detect = [&](const char* attribute, double infinity) {
    const Value isWanted =
        scalar(node.graph(), ElementType::Bool, node.flag(attribute, true) ? 1 : 0);
    return apply(And, {apply(Equal, {x, scalarLike(x, infinity)}), isWanted});
  };
  return apply(Or, {detect("detect_positive", HUGE_VAL), detect("detect_negative", -HUGE_VAL)});
}

// The upper bound wins if they cross.
Value lowerClip(const Node& node) {
  Value x = node.input(0);
  if (node.has(1)) x = maximum(x, reshape(node.input(1), {}));
  return node.has(2) ? minimum(x, reshape(node.input(2), {})) : x;
}

Value lowerClipWithAttributes(const Node& node) {
  const Value x = node.input(0);
  return minimum(maximum(x, scalarLike(x, node.number("min", -FLT_MAX))),
                 scalarLike(x, node.number("max", FLT_MAX)));
}

// E8M0 holds only powers of two, and Cast rounds to the nearest.
Value castToPowerOfTwo(const Node& node, Value x) {
  constexpr ElementType kPower = ElementType::F8E8M0;
  const Value size = apply(Abs, {cast(x, ElementType::F64)});
  const Value limited = minimum(size, scalarLike(size, largestOf(kPower)));
  const Value nearest = cast(cast(limited, kPower), ElementType::F64);
  const Value up = select(less(nearest, size), nearest * 2, nearest);
  const Value down = select(less(size, nearest), nearest / 2, nearest);
  const bool saturates = node.flag("saturate", true);
  const Value y = choiceOf<Value>(
      node, "round_mode", {{"up", up}, {"down", down}, {"nearest", saturates ? nearest : size}});
  if (saturates) return cast(minimum(y, scalarLike(y, largestOf(kPower))), kPower);
  return cast(select(less(size, scalarLike(size, 2 * largestOf(kPower))), y, size), kPower);
}

Value lowerBitCast(const Node& node) {
  return node.graph().add(ops::Bitcast{node.elementType("to")}, {node.input(0)});
}

}  // namespace

Value castWithAttributes(const Node& node, Value x, ElementType to) {
  if (x.element() == to) return x;
  if (to == ElementType::F8E8M0) return castToPowerOfTwo(node, x);
  const bool isFloat8 = isFloat(to) && bitsOf(to) == 8;
  if (!isFloat8 || !node.flag("saturate", true)) return cast(x, to);
  const ElementType wide = isFloat(x.element()) ? accumulatorOf(x.element()) : ElementType::F64;
  return cast(clamp(cast(x, wide), -largestOf(to), largestOf(to)), to);
}

std::vector<Converter> elementwiseConverters() {
  std::vector<Converter> rows = {
      {"Identity", 1, [](const Node& n) { return n.input(0); }},
      // onnxruntime leaves these in a model that it has optimised for a GPU.
      {"MemcpyFromHost", 1, [](const Node& n) { return n.input(0); }},
      {"MemcpyToHost", 1, [](const Node& n) { return n.input(0); }},
      {"BitCast", 26, lowerBitCast},
      {"Cast", 1,
       [](const Node& n) { return castWithAttributes(n, n.input(0), n.elementType("to")); }},
      {"CastLike", 15,
       [](const Node& n) { return castWithAttributes(n, n.input(0), n.input(1).element()); }},
      {"Not", 1, [](const Node& n) { return apply(Not, {boolInput(n.input(0))}); }},
      {"BitwiseNot", 18, [](const Node& n) { return apply(Not, {n.input(0)}); }},
      {"Reciprocal", 1, [](const Node& n) { return scalarLike(n.input(0), 1) / n.input(0); }},
      {"IsInf", 10, lowerIsInf},
      {"Clip", 1, lowerClipWithAttributes},
      {"Clip", 11, lowerClip},
      {"Where", 9, [](const Node& n) { return select(n.input(0), n.input(1), n.input(2)); }},
      {"Mod", 10,
       [](const Node& n) {
         return apply(n.flag("fmod") ? Rem : Mod, {n.input(0), n.input(1)});
       }},
      {"BitShift", 11, lowerBitShift},
      {"Sum", 1, [](const Node& n) { return foldInputs(n, Add); }},
      {"Mean", 1,
       [](const Node& n) { return foldInputs(n, Add) / static_cast<double>(n.inputCount()); }},
      {"Min", 1, [](const Node& n) { return foldInputs(n, Min); }},
      {"Max", 1, [](const Node& n) { return foldInputs(n, Max); }},
  };

  const std::vector<std::pair<Function, int64_t>> unary = {
      {Neg, 1},   {Abs, 1},  {Sign, 9},    {Relu, 1},  {Floor, 1},  {Ceil, 1},  {Round, 11},
      {Sqrt, 1},  {Exp, 1},  {Log, 1},     {Sin, 7},   {Cos, 7},    {Tan, 7},   {Asin, 7},
      {Acos, 7},  {Atan, 7}, {Sinh, 9},    {Cosh, 9},  {Tanh, 1},   {Asinh, 9}, {Acosh, 9},
      {Atanh, 9}, {Erf, 9},  {Sigmoid, 1}, {IsNaN, 9}, {Log1p, 29}, {Expm1, 29}};
  for (const auto& [function, since] : unary) {
    rows.push_back({std::string(nameOf(function)), since,
                    [f = function](const Node& n) { return apply(f, {n.input(0)}); }});
  }

  const std::vector<std::tuple<const char*, int64_t, Binary>> binary = {
      {"Add", 1, calling(Add)},
      {"Sub", 1, calling(Sub)},
      {"Mul", 1, calling(Mul)},
      {"Div", 1, calling(Div)},
      {"Pow", 1, power},
      {"Equal", 1, calling(Equal)},
      {"Less", 1, calling(Less)},
      {"Greater", 1, swapped(Less)},
      {"LessOrEqual", 12, calling(LessOrEqual)},
      {"GreaterOrEqual", 12, swapped(LessOrEqual)},
      {"And", 1, onBools(And)},
      {"Or", 1, onBools(Or)},
      {"Xor", 1, onBools(Xor)},
      {"BitwiseAnd", 18, calling(And)},
      {"BitwiseOr", 18, calling(Or)},
      {"BitwiseXor", 18, calling(Xor)}};
  constexpr int64_t kNumpyBroadcasting = 7;
  for (const auto& [name, since, lower] : binary) {
    const auto legacy = [f = lower](const Node& n) { return f(n.input(0), legacyOperand(n)); };
    const auto current = [f = lower](const Node& n) { return f(n.input(0), n.input(1)); };
    if (since < kNumpyBroadcasting) rows.push_back({name, since, legacy});
    rows.push_back({name, std::max(since, kNumpyBroadcasting), current});
  }
  return rows;
}

}  // namespace mir::onnx
