#include "rounding/rounding.h"

#include <algorithm>
#include <cmath>

#include "mir/interpreter.h"
#include "mir/loading.h"
#include "mir/support/format.h"
#include "rounding/wide_float16.h"

namespace mir::checking {
namespace {

using enum ElementType;
using Operands = std::span<const Tensor>;

// What each element of `want` may be off by, given how far the noise has moved it.
std::vector<double> allowancesFor(const Tensor& want, std::span<const double> spread) {
  const ElementType type = want.element();
  const double relative = isRounded(type) ? 2 * epsilonOf(type) : 0;
  const double tiny = isRounded(type) ? tinyOf(type) : 0;
  const std::vector<double> values = realsOf(want);
  std::vector<double> allowed;
  for (size_t i = 0; i < values.size(); ++i)
    allowed.push_back(kMargin * spread[i] + relative * finiteSize(values[i]) + tiny);
  return allowed;
}

// Noise may cancel, or miss a threshold, so a few failures earn more runs than a great many do.
int runsEarnedBy(const Comparison& comparison) {
  constexpr int kFewestRuns = 4;
  constexpr int kMostRuns = 48;
  constexpr int64_t kGreatMany = 4096;
  if (!comparison.mismatch.empty()) return 0;
  return comparison.failures > kGreatMany ? kFewestRuns : kMostRuns;
}

Judgement judgeAsWritten(const Graph& graph, Operands inputs, Operands got, Noise noise) {
  const Tensors want = interpret(graph, inputs);
  if (got.size() != want.size())
    fail("there are {} results to judge, but {} are expected", got.size(), want.size());
  if (std::equal(got.begin(), got.end(), want.begin())) return {};
  Spread spread(graph, inputs, want, noise);
  Judgement judgement;
  for (size_t k = 0; k < want.size(); ++k) {
    const auto compareIt = [&] {
      return compareWithin(got[k], want[k], allowancesFor(want[k], spread.of(k)));
    };
    Comparison comparison = compareIt();
    while (!comparison.agrees() && spread.runs() < runsEarnedBy(comparison)) {
      spread.addRun();
      comparison = compareIt();
    }
    if (!comparison.agrees()) return {.divergence = comparison};
    judgement.elements += comparison.elements;
    judgement.unchecked += comparison.unchecked;
  }
  return judgement;
}

}  // namespace

double operandErrorOf(std::string_view precision) {
  if (precision.empty() || precision == "f32" || isQuantizing(precision)) return 0;
  if (precision == "bf16") return epsilonOf(BF16) / 2;
  if (precision == "f16" || precision == "tf32") return epsilonOf(F16) / 2;
  fail("there is no precision {}", quote(precision));
}

std::vector<double> realsOf(const Tensor& tensor) {
  std::vector<double> values = tensor.toReals();
  for (const Tensor& item : tensor.items()) {
    const std::vector<double> more = realsOf(item);
    values.insert(values.end(), more.begin(), more.end());
  }
  return values;
}

Spread::Spread(const Graph& graph, Operands inputs, Operands exact, Noise noise)
    : graph_(graph), inputs_(inputs), exact_(exact), noise_(noise) {
  for (const Tensor& output : exact) distances_.emplace_back(realsOf(output).size());
}

void Spread::addRun() {
  ++runs_;
  Tensors outputs;
  try {
    outputs = interpretWithNoise(graph_, inputs_, noise_, runs_);
  } catch (const Error&) {
    // The noise moved an index out of range. Leaving the run out can only make a check stricter.
    return;
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const std::vector<double> want = realsOf(exact_[k]);
    const std::vector<double> got = realsOf(outputs[k]);
    if (got.size() != want.size()) continue;
    for (size_t i = 0; i < want.size(); ++i) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
      const double distance = std::abs(got[i] - want[i]);
      distances_[k][i] = std::isnan(distance) ? HUGE_VAL : std::max(distances_[k][i], distance);
    }
  }
}

Judgement judge(const Graph& graph, Operands inputs, Operands got, Noise noise) {
  Judgement rounded = judgeAsWritten(graph, inputs, got, noise);
  if (!rounded.divergence && rounded.unchecked == 0) return rounded;
  const std::optional<Graph> wideGraph = withWideFloat16(graph);
  if (!wideGraph) return rounded;
  try {
    Judgement wide = judgeAsWritten(*wideGraph, inputs, got, noise);
    const bool saysMore = rounded.divergence || wide.unchecked < rounded.unchecked;
    return !wide.divergence && saysMore ? wide : rounded;
  } catch (const Error&) {
    // Without the rounding, an index is out of range.
    return rounded;
  }
}

}  // namespace mir::checking
