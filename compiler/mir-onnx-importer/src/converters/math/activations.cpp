#include "converters/math/activations.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/support/fork.h"

namespace mir::onnx {
namespace {

using enum Function;
using Parameters = std::vector<double>;

Value isNegative(Value x) { return less(x, scalarLike(x, 0)); }
Value leaky(Value x, Value slope) { return select(isNegative(x), x * slope, x); }
Value elu(Value x, double alpha) {
  return select(isNegative(x), scaled(apply(Expm1, {x}), alpha), x);
}

// log(1 + exp(x)), arranged so that exp can't overflow.
Value softplus(Value x) {
  return apply(Relu, {x}) + apply(Log1p, {apply(Exp, {apply(Neg, {apply(Abs, {x})})})});
}

// The parameters are floats even if the input is not.
Value shrink(Value input, double bias, double threshold) {
  const Value x = isFloat(input.element()) ? input : cast(input, ElementType::F64);
  const Value above = select(less(scalarLike(x, threshold), x), x - bias, scalarLike(x, 0));
  return cast(select(less(x, scalarLike(x, -threshold)), x + bias, above), input.element());
}

// In place of a version: it has no row here, but fused and recurrent operators may name it.
constexpr int64_t kNoRow = 0;

// A function of one tensor and some float attributes.
struct Activation {
  std::string name;
  int64_t since;
  std::vector<std::pair<const char*, double>> attributes;
  Value (*lower)(Value x, const Parameters& p);
};

const std::vector<Activation>& activations() {
  using P = const Parameters&;
  // Neither a fork nor the end of the process may catch another thread using it.
  const ForkDelay delay;
  static const auto& kAll = *new std::vector<Activation>{
      {"Relu", kNoRow, {}, [](Value x, P) { return apply(Relu, {x}); }},
      {"Tanh", kNoRow, {}, [](Value x, P) { return apply(Tanh, {x}); }},
      {"Sigmoid", kNoRow, {}, [](Value x, P) { return apply(Sigmoid, {x}); }},
      {"Clip",
       kNoRow,
       {{"min", -HUGE_VAL}, {"max", HUGE_VAL}},
       [](Value x, P p) { return clamp(x, p[0], p[1]); }},
      {"Affine", 1, {{"alpha", 1}, {"beta", 0}}, [](Value x, P p) { return x * p[0] + p[1]; }},
      {"ScaledTanh",
       1,
       {{"alpha", 1}, {"beta", 1}},
       [](Value x, P p) { return apply(Tanh, {x * p[1]}) * p[0]; }},
      {"ParametricSoftplus",
       1,
       {{"alpha", 1}, {"beta", 1}},
       [](Value x, P p) { return softplus(x * p[1]) * p[0]; }},
      {"LeakyRelu",
       1,
       {{"alpha", 0.01F}},
       [](Value x, P p) { return leaky(x, scalarLike(x, p[0])); }},
      {"Elu", 1, {{"alpha", 1}}, [](Value x, P p) { return elu(x, p[0]); }},
      {"Selu",
       1,
       {{"alpha", 1.67326319F}, {"gamma", 1.05070102F}},
       [](Value x, P p) { return elu(x, p[0]) * p[1]; }},
      {"Celu",
       12,
       {{"alpha", 1}},
       [](Value x, P p) { return select(isNegative(x), apply(Expm1, {x / p[0]}) * p[0], x); }},
      {"ThresholdedRelu",
       1,
       {{"alpha", 1}},
       [](Value x, P p) { return select(less(scalarLike(x, p[0]), x), x, scalarLike(x, 0)); }},
      {"HardSigmoid",
       1,
       {{"alpha", 0.2F}, {"beta", 0.5}},
       [](Value x, P p) { return clamp(x * p[0] + p[1], 0, 1); }},
      {"HardSwish", 14, {}, [](Value x, P) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }},
      {"Softplus", 1, {}, [](Value x, P) { return softplus(x); }},
      {"Softsign", 1, {}, [](Value x, P) { return x / (apply(Abs, {x}) + 1); }},
      {"Mish", 18, {}, [](Value x, P) { return x * apply(Tanh, {softplus(x)}); }},
      {"Swish",
       24,
       {{"alpha", 1}},
       [](Value x, P p) { return x * apply(Sigmoid, {scaled(x, p[0])}); }},
      {"Shrink",
       9,
       {{"bias", 0}, {"lambd", 0.5}},
       [](Value x, P p) { return shrink(x, p[0], p[1]); }},
  };
  return kAll;
}

Value lowerPRelu(const Node& node) {
  return leaky(node.input(0), requireBroadcastable(node.input(1), node.input(0).shape()));
}

// Before opset 7, a vector of slopes has one for each channel.
Value lowerPReluByChannel(const Node& node) {
  const Value x = node.input(0);
  const Value slope = node.input(1);
  if (product(slope.shape()) == 1) return leaky(x, reshape(slope, {}));
  const bool isPerChannel = slope.rank() == 1 && x.rank() > 1;
  const Value aligned = isPerChannel ? alongAxis(slope, 1, x.rank()) : slope;
  return leaky(x, requireBroadcastable(aligned, x.shape()));
}

Value lowerGelu(const Node& node) {
  const std::string form = node.text("approximate", "none");
  if (form != "none" && form != "tanh")
    fail("approximate is {}, which is neither 'none' nor 'tanh'", quote(form));
  return apply(form == "tanh" ? GeluTanh : Gelu, {node.input(0)});
}

Value withBias(const Node& node) {
  return node.has(1) ? node.input(0) + node.input(1) : node.input(0);
}

Value lowerQuickGelu(const Node& node) {
  const Value x = node.input(0);
  return x * apply(Sigmoid, {scaled(x, node.number("alpha", 1.702F))});
}

// As in onnxruntime, the case of the letters doesn't matter.
const Activation& activationNamed(const std::string& name) {
  const auto isSameLetter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  const auto hasName = [&](const Activation& a) {
    return std::equal(a.name.begin(), a.name.end(), name.begin(), name.end(), isSameLetter);
  };
  const auto found = std::find_if(activations().begin(), activations().end(), hasName);
  if (found == activations().end()) fail("the activation {} is not supported", quote(name));
  return *found;
}

Value lowerSwiGlu(const Node& node) {
  return namedActivation("Swish", node.input(0), {node.number("alpha", 1)}) * node.input(1);
}

}  // namespace

Parameters activationDefaults(const std::string& name) {
  Parameters defaults;
  for (const auto& attribute : activationNamed(name).attributes)
    defaults.push_back(attribute.second);
  return defaults;
}

Value namedActivation(const std::string& name, Value x, const Parameters& parameters) {
  const Activation& activation = activationNamed(name);
  if (parameters.size() < activation.attributes.size()) {
    fail("the activation {} needs {} parameters, not {}", name, activation.attributes.size(),
         parameters.size());
  }
  return activation.lower(x, parameters);
}

std::vector<Converter> activationConverters() {
  std::vector<Converter> rows = {
      {"PRelu", 1, lowerPReluByChannel},
      {"PRelu", 7, lowerPRelu},
      {"Scale", 1, [](const Node& n) { return scaled(n.input(0), n.number("scale", 1)); }},
      {"Gelu", 20, lowerGelu},
      {"GeGLU", 29, [](const Node& n) { return lowerGelu(n) * n.input(1); }},
      {"SwiGLU", 28, lowerSwiGlu},
      microsoft("Gelu", [](const Node& n) { return apply(Gelu, {n.input(0)}); }),
      microsoft("BiasGelu", [](const Node& n) { return apply(Gelu, {withBias(n)}); }),
      microsoft("FastGelu", [](const Node& n) { return apply(GeluTanh, {withBias(n)}); }),
      microsoft("QuickGelu", lowerQuickGelu, {"alpha"}),
  };
  for (const Activation& activation : activations()) {
    const auto convert = [&activation](const Node& node) {
      Parameters parameters;
      for (const auto& [name, fallback] : activation.attributes)
        parameters.push_back(node.number(name, fallback));
      return activation.lower(node.input(0), parameters);
    };
    if (activation.since != kNoRow) rows.push_back({activation.name, activation.since, convert});
  }
  return rows;
}

}  // namespace mir::onnx
