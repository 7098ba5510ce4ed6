#include "golden/tolerances.h"

#include <algorithm>
#include <cmath>

#include "mir/interpreter.h"
#include "mir/ir/quantization.h"
#include "mir/loading.h"
#include "mir/support/format.h"
#include "rounding/rounding.h"
#include "rounding/wide_float16.h"

namespace mir::checking {
namespace {

// Two digits, rounded up.
double tidy(double value) {
  if (value == 0) return 0;
  return std::stod(fmt::format("{:.1e}", value * 1.05));
}

// The least atol + rtol * |want| that covers the spread, with atol = rtol * a typical element.
Golden::Output describeOutput(const std::string& name, const Tensor& exact,
                              std::span<const double> spread) {
  Golden::Output output = {name, exact.type(), {0, 0}};
  const ElementType type = exact.element();
  const std::vector<double> want = realsOf(exact);
  output.elements = std::ssize(want);
  std::vector<size_t> moved;
  double length = 0;  // Of the vector of those that moved. Squares could overflow.
  for (size_t i = 0; i < want.size(); ++i) {
    output.notFinite += std::isfinite(want[i]) ? 0 : 1;
    if (spread[i] == 0) continue;
    if (!isFloat(type) || std::isinf(kMargin * spread[i])) {
      ++output.unstable;
    } else {
      moved.push_back(i);
      length = std::hypot(length, want[i]);
    }
  }
  if (!isFloat(type)) return output;
  double typical = moved.empty() ? 0 : length / std::sqrt(static_cast<double>(moved.size()));
  // An output that is all zeros, or all cancellation, has only an absolute error.
  for (const size_t i : moved) typical = std::max(typical, kMargin * spread[i]);
  double relative = isNarrow(type) ? 0 : 4 * epsilonOf(type);
  for (const size_t i : moved)
    relative = std::max(relative, kMargin * spread[i] / (std::abs(want[i]) + typical));
  output.tolerance = {tidy(relative), tidy(relative * typical)};
  return output;
}

// An output that is floats, or was quantised last, is then off by whole steps in a few places.
void allowForSteps(Golden::Output& output, const Tensor& exact, std::span<const double> spread) {
  constexpr double kMarginOfMean = 2;
  const ElementType type = exact.element();
  if (spread.empty() || (!isFloat(type) && bitsOf(type) > 16) || type == ElementType::Bool) return;
  const std::vector<double> want = realsOf(exact);
  const double rounding = isFloat(type) ? 4 * epsilonOf(type) : 0;
  double total = 0;
  for (size_t i = 0; i < want.size(); ++i)
    total += kMarginOfMean * spread[i] + rounding * finiteSize(want[i]);
  if (!std::isfinite(total)) return;
  output.meanError = tidy(total / static_cast<double>(want.size()));
  if (isFloat(type)) return;
  const double furthest = *std::max_element(spread.begin(), spread.end());
  output.tolerance.absolute = furthest <= 1 ? furthest : kMarginOfMean * furthest;
  output.unstable = 0;
}

bool quantizes(const Graph& graph) {
  const std::vector<Operation*> operations = graph.operations();
  return std::any_of(operations.begin(), operations.end(), [](const Operation* operation) {
    const std::vector<Body> bodies = bodiesOf(operation->op());
    const auto bodyQuantizes = [](const Body& body) { return quantizes(*body); };
    return callsQuantization(operation->op()) ||
           std::any_of(bodies.begin(), bodies.end(), bodyQuantizes);
  });
}

Golden measure(const Graph& graph, std::span<const Tensor> inputs, const GoldenOptions& options,
               Tensors& exact) {
  int64_t elements = 1;
  const auto count = [&](const Operation&, std::span<const Tensor> results, const Bindings&) {
    for (const Tensor& result : results) elements += result.size();
  };
  exact = interpret(graph, inputs, {.observe = count});
  // Over a whole model errors add up as a random walk does, and no one sum's worst case matters.
  Spread spread(graph, inputs, exact,
                {.slack = 2, .operandError = operandErrorOf(options.precision)});
  constexpr int64_t kElementsToSpend = 50'000'000;
  for (int64_t runs = std::clamp<int64_t>(kElementsToSpend / elements, 2, 12); runs > 0; --runs)
    spread.addRun();
  Golden golden;
  const bool hasSteps = quantizes(graph);
  for (size_t i = 0; i < exact.size(); ++i) {
    golden.outputs.push_back(describeOutput(graph.outputs()[i].name, exact[i], spread.of(i)));
    if (hasSteps) allowForSteps(golden.outputs.back(), exact[i], spread.of(i));
  }
  return golden;
}

// Where float16 overflows, no one tolerance spans both right answers. Each is then checked by
// itself, so the tolerance must also suit the one that keeps float32.
void allowForWideFloat16(const Graph& graph, std::span<const Tensor> inputs,
                         const GoldenOptions& options, const Tensors& exact, Golden& golden) {
  const auto isUnstable = [](const Golden::Output& output) { return output.unstable > 0; };
  if (std::none_of(golden.outputs.begin(), golden.outputs.end(), isUnstable)) return;
  if (!interpretWidely(graph, inputs)) return;
  Tensors wideExact;
  const Golden wide = measure(withWideFloat16(graph).value(), inputs, options, wideExact);
  for (size_t i = 0; i < exact.size(); ++i) {
    Golden::Output& output = golden.outputs[i];
    if (!isFloat(output.type.element) || !isUnstable(output)) continue;
    if (compare(wideExact[i], exact[i], output.tolerance).agrees()) continue;
    const Golden::Output& other = wide.outputs[i];
    output.tolerance.relative = std::max(output.tolerance.relative, other.tolerance.relative);
    output.tolerance.absolute = std::max(output.tolerance.absolute, other.tolerance.absolute);
    output.unstable = std::min(output.unstable, other.unstable);
  }
}

}  // namespace

Golden deriveTolerances(const Graph& graph, std::span<const Tensor> inputs,
                        const GoldenOptions& options, Tensors& exact) {
  if (isRandom(graph)) fail("it draws random numbers, so no output is the right one");
  Golden golden = measure(graph, inputs, options, exact);
  allowForWideFloat16(graph, inputs, options, exact, golden);
  return golden;
}

Comparison compareQuantized(const Tensor& got, const Tensor& want, const Tolerance& tolerance,
                            double meanError) {
  const std::vector<double> expected = realsOf(want);
  Comparison comparison =
      isFloat(want.element())
          ? compare(got, want, tolerance)
          : compareWithin(got, want, std::vector(expected.size(), tolerance.absolute));
  if (!comparison.agrees() || expected.empty()) return comparison;
  const std::vector<double> given = realsOf(got);
  double total = 0;
  for (size_t i = 0; i < expected.size(); ++i) total += finiteSize(given[i] - expected[i]);
  const double mean = total / static_cast<double>(expected.size());
  if (mean > meanError) {
    comparison.mismatch =
        fmt::format("the mean error is {:.3g}, but rounding to the next step explains only {:.3g}",
                    mean, meanError);
  }
  return comparison;
}

void acceptWideFloat16(const TestCase& testCase, std::span<const Tensor> got,
                       std::span<const Tensor> want, std::span<const Tolerance> tolerances,
                       std::span<OutputCheck> checks) try {
  const auto differsInValue = [](const OutputCheck& check) {
    return check.comparison.failures > 0;
  };
  if (std::none_of(checks.begin(), checks.end(), differsInValue)) return;
  Tensors inputs = testCase.inputs(checks[0].dataSet);
  onnx::ImportOptions options;
  for (const auto& [name, value] : testCase.overrides(checks[0].dataSet)) {
    options.fedInitializers.push_back(name);
    inputs.push_back(value);
  }
  const Graph graph = importFor(testCase.model(), inputs, options);
  const std::optional<Tensors> wide = interpretWidely(graph, inputs);
  if (!wide) return;
  const Tensors rounded = interpret(graph, inputs);
  for (size_t i = 0; i < checks.size(); ++i) {
    // Where the interpreter fails the case too, its word counts for nothing.
    if (!differsInValue(checks[i]) || !compare(rounded[i], want[i], tolerances[i]).agrees())
      continue;
    const Comparison comparison = compare(got[i], (*wide)[i], tolerances[i]);
    if (comparison.agrees()) checks[i].comparison = comparison;
  }
} catch (const Error&) {
  // MIR need not be able to run the model, and the first comparison then stands.
  return;
}

}  // namespace mir::checking
