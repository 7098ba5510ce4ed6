#include "golden/tolerances.h"

#include <algorithm>
#include <cmath>

#include "mir/interpreter.h"
#include "mir/support/format.h"
#include "rounding/rounding.h"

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

}  // namespace

Golden deriveTolerances(const Graph& graph, std::span<const Tensor> inputs,
                        const GoldenOptions& options, Tensors& exact) {
  if (isRandom(graph)) fail("it draws random numbers, so no output is the right one");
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
  for (size_t i = 0; i < exact.size(); ++i)
    golden.outputs.push_back(describeOutput(graph.outputs()[i].name, exact[i], spread.of(i)));
  return golden;
}

}  // namespace mir::checking
