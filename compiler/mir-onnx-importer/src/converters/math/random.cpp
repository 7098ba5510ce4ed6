// Random operators. Each element is a hash of its position and a key, so the draws are ordinary
// elementwise work, and the same on every backend.

#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "shape_inference/constant_evaluation.h"
#include "translation/subgraphs.h"

namespace mir::onnx {
namespace {

using enum Function;
using enum ElementType;

Value u64Constant(Graph& graph, uint64_t bits) {
  return constant(graph, Tensor::ofIntegers(U64, {}, std::array{static_cast<int64_t>(bits)}));
}

// Output `counter` of the SplitMix64 generator that starts from `key`.
Value splitMix(Value key, Value counter) {
  Graph& graph = key.graph();
  const auto xorShift = [&](Value x, uint64_t shift) {
    return apply(Xor, {x, apply(ShiftRight, {x, u64Constant(graph, shift)})});
  };
  Value z = key + (cast(counter, U64) + 1) * u64Constant(graph, 0x9E3779B97F4A7C15);
  z = xorShift(z, 30) * u64Constant(graph, 0xBF58476D1CE4E5B9);
  z = xorShift(z, 27) * u64Constant(graph, 0x94D049BB133111EB);
  return xorShift(z, 31);
}

Value randomKey(const Node& node, bool hasIntegerSeed = false) {
  Graph& graph = node.graph();
  if (!node.hasAttribute("seed"))
    return graph.add(ops::Entropy{static_cast<int64_t>(graph.nextId())});
  const uint64_t bits =
      hasIntegerSeed ? node.integer("seed") : std::bit_cast<uint64_t>(node.number("seed"));
  const Value seed = u64Constant(graph, bits);
  const Value trip = enclosingTrip(node);
  return trip ? splitMix(seed, trip) : seed;
}

// Uniform in [0, 1). Each `draw` from one key is independent.
Value uniform(Value key, const Shape& shape, ElementType type, int draw = 0) {
  Graph& graph = key.graph();
  const int bits = type == F64 ? DBL_MANT_DIG : FLT_MANT_DIG;
  const Value hashes =
      splitMix(splitMix(key, dimValue(graph, draw)), reshape(iota(graph, product(shape)), shape));
  return cast(cast(apply(ShiftRight, {hashes, u64Constant(graph, 64 - bits)}), I64), type) *
         std::ldexp(1.0, -bits);
}

ElementType wideFloat(ElementType type) { return type == F64 ? F64 : F32; }

Value uniformIn(const Node& node, const Shape& shape, ElementType type) {
  const double low = node.number("low", 0);
  const double high = node.number("high", 1);
  return cast(uniform(randomKey(node), shape, wideFloat(type)) * (high - low) + low, type);
}

// By the Box-Muller transform.
Value normal(const Node& node, const Shape& shape, ElementType type) {
  const Value key = randomKey(node);
  const Value rest = apply(Neg, {uniform(key, shape, wideFloat(type), 0)}) + 1;
  const Value angle = uniform(key, shape, wideFloat(type), 1) * (2 * std::numbers::pi);
  const Value standard = apply(Sqrt, {apply(Log, {rest}) * -2}) * apply(Cos, {angle});
  return cast(standard * node.number("scale", 1) + node.number("mean", 0), type);
}

using Distribution = Value (*)(const Node&, const Shape&, ElementType);

Value drawShaped(const Node& node, Distribution draw) {
  return draw(node, asDims(node.integers("shape")), node.elementType("dtype", F32));
}

Value drawLike(const Node& node, Distribution draw) {
  return draw(node, node.input(0).shape(), node.elementType("dtype", node.input(0).element()));
}

Value lowerBernoulli(const Node& node) {
  const Value p = cast(node.input(0), wideFloat(node.input(0).element()));
  return cast(less(uniform(randomKey(node), p.shape(), p.element()), p),
              node.elementType("dtype", node.input(0).element()));
}

// Each draw is found among the running totals by bisection.
Value lowerMultinomial(const Node& node) {
  Graph& graph = node.graph();
  const Value weights = softmax(cast(inputOfRank(node, 0, 2), F64), 1);
  const Value totals = graph.add(ops::Cumulative{ops::Reduction::Sum, 1}, {weights});
  const Dim last = totals.extent(1) - 1;
  const Shape shape = {totals.extent(0), node.integer("sample_size", 1)};
  const Value drawn = uniform(randomKey(node), shape, F64) * slice(totals, 1, last, 1);
  Value passed = filled(graph, I64, shape, 0);
  const uint64_t firstStep = std::bit_floor<uint64_t>(last.constant().value_or(INT32_MAX));
  for (uint64_t step = firstStep; step > 0; step /= 2) {
    const Value further = minimum(passed + static_cast<double>(step), dimValue(graph, last));
    const Value total = gather(totals, coordinatesAlong(further - 1, 1), 0);
    passed = select(lessOrEqual(total, drawn), further, passed);
  }
  return cast(passed, node.elementType("dtype", I32));
}

Results lowerDropout(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  const Value ratio = node.has(1) ? cast(reshape(node.input(1), {}), F32) : scalar(graph, F32, 0.5);
  const Value isTraining = node.has(2) ? reshape(node.input(2), {}) : scalar(graph, Bool, 0);
  const std::optional<Tensor> known = tryEvaluate(isTraining);
  if (known && known->at(0).integer() == 0)
    return {x, filled(graph, node.version() < 10 ? x.element() : Bool, x.shape(), 1)};
  const Value dropped = select(isTraining, ratio, scalarLike(ratio, 0));
  const Value isKept =
      lessOrEqual(dropped, uniform(randomKey(node, /*hasIntegerSeed=*/true), x.shape(), F32));
  const Value boost = scalarLike(dropped, 1) / (scalarLike(dropped, 1) - dropped);
  return {select(isKept, x * cast(boost, x.element()), scalarLike(x, 0)), isKept};
}

}  // namespace

std::vector<Converter> randomConverters() {
  return {
      {"RandomUniform", 1, [](const Node& n) { return drawShaped(n, uniformIn); }},
      {"RandomUniformLike", 1, [](const Node& n) { return drawLike(n, uniformIn); }},
      {"RandomNormal", 1, [](const Node& n) { return drawShaped(n, normal); }},
      {"RandomNormalLike", 1, [](const Node& n) { return drawLike(n, normal); }},
      {"Bernoulli", 15, lowerBernoulli},
      {"Multinomial", 7, lowerMultinomial},
      {"Dropout", 1, lowerDropout},
  };
}

}  // namespace mir::onnx
