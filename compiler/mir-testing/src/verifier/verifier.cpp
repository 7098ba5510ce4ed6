#include "mir/verifier.h"

#include <algorithm>
#include <cmath>

#include "mir/loading.h"
#include "mir/model_files.h"
#include "mir/support/format.h"
#include "mir/support/read_guard.h"
#include "rounding/wide_float16.h"
#include "verifier/checks.h"
#include "verifier/quantization_loss.h"

namespace mir {
namespace checking {
namespace {

bool holds(const Tensor& tensor, bool (*test)(double)) {
  if (!isFloat(tensor.element())) return false;
  const std::vector<double> values = realsOf(tensor);
  return std::any_of(values.begin(), values.end(), test);
}

// A weight is named by the node that reads it, which says more than its own name.
std::optional<std::string> describeFirstNaN(const Graph& graph, Values& values) {
  for (const Operation* operation : graph.operations()) {
    if (operation->as<ops::Constant>() != nullptr) continue;
    const auto isNaN = [](double value) { return std::isnan(value); };
    const auto isInfinite = [](double value) { return std::isinf(value); };
    if (!holds(values.of(operation->result()), isNaN)) continue;
    if (operation->as<ops::Input>() != nullptr)
      return fmt::format("input {} holds NaN", quote(operation->result().name()));
    std::string cause = "from finite operands";
    for (const Value operand : operation->operands()) {
      if (holds(values.of(operand), isInfinite)) cause = "from an infinite operand";
    }
    for (const Value operand : operation->operands()) {
      if (holds(values.of(operand), isNaN)) cause = "from the constant " + quote(operand.name());
    }
    return fmt::format("the first NaN comes from the model itself: {} ({}) makes it {}",
                       operation->describe(), nameOf(operation->op()), cause);
  }
  return std::nullopt;
}

std::string explainDrift(const Tally& tally, const StepReport& report) {
  std::string note = "the outputs differ by accumulated rounding, and not by a fault";
  if (!tally.unchecked.empty())
    note = "the outputs differ, by rounding or by a fault in what is unchecked; try other inputs";
  if (!report.amplifier.empty()) note += "; the difference grows most in " + report.amplifier;
  return note;
}

std::string explainWideOutput(const std::string& name) {
  return fmt::format(
      "output {} is compared with a run that keeps float32 between float16 nodes; rounding each "
      "node gives another result",
      quote(name));
}

void check(Graph graph, std::span<const Tensor> inputs,
           const std::shared_ptr<const Backend>& backend, const VerifyOptions& options,
           Verdict& verdict) {
  const Noise noise = {.operandError = operandErrorOf(options.precision)};
  Recording recording = record(graph, inputs);
  Values& values = recording[&graph];
  if (auto note = describeFirstNaN(graph, values)) verdict.notes.push_back(std::move(*note));
  const Tensors want = values.of(valuesOf(graph.outputs()));
  const std::optional<Tensors> wide = interpretWidely(graph, inputs);
  const bool isComparable = !isRandom(graph);
  std::vector<std::string> names;
  for (const NamedValue& output : graph.outputs()) names.push_back(output.name);

  Tally tally;
  checkRules(graph, inputs, *backend, options.load, recording, tally);
  verdict.rewrites = tally.rewrites;
  const StepReport report =
      checkSteps(std::move(graph), inputs, backend, noise, std::move(values), tally);
  verdict.steps = tally.steps;
  verdict.unchecked = tally.unchecked;
  if (!isComparable) {
    verdict.notes.emplace_back("the model draws random numbers, so its outputs are not compared");
    return;
  }

  bool hasDrifted = false;
  for (size_t i = 0; i < want.size(); ++i) {
    Comparison comparison = compare(report.outputs[i], want[i]);
    if (wide && !comparison.agrees()) {
      const Comparison withWide = compare(report.outputs[i], (*wide)[i]);
      if (withWide.mismatch.empty() && withWide.failures < comparison.failures) {
        comparison = withWide;
        verdict.notes.push_back(explainWideOutput(names[i]));
      }
    }
    verdict.outputs.emplace_back(names[i], comparison);
    if (!comparison.agrees()) hasDrifted = true;
    // One that differs has only the checks of the rewrites and steps to speak for it.
    if (report.isUnchecked[i] || (!comparison.agrees() && tally.hasBlindSpot))
      verdict.uncheckedOutputs.push_back(names[i]);
  }
  if (hasDrifted) verdict.notes.push_back(explainDrift(tally, report));
}

}  // namespace

void Tally::noteUnchecked(const std::string& what, const Judgement& judgement) {
  if (judgement.unchecked == 0) return;
  if (judgement.checkedNothing()) hasBlindSpot = true;
  auto entry = std::find_if(unchecked.begin(), unchecked.end(),
                            [&](const UncheckedWork& work) { return work.what == what; });
  if (entry == unchecked.end()) entry = unchecked.insert(entry, {.what = what});
  entry->unchecked += judgement.unchecked;
  entry->elements += judgement.elements;
}

Verdict verifyGraph(Graph graph, std::span<const Tensor> inputs,
                    const std::shared_ptr<const Backend>& backend, const VerifyOptions& options) {
  Verdict verdict;
  try {
    check(std::move(graph), inputs, backend, options, verdict);
  } catch (Finding& finding) {
    // A folder that can't be written must not hide the fault.
    try {
      if (!options.reproducer.empty()) writeReproducer(finding, backend, options);
    } catch (const Error& error) {
      verdict.notes.push_back(fmt::format("there is no reproducer: {}", error.what()));
    }
    verdict.fault = std::move(finding.fault);
  }
  return verdict;
}

}  // namespace checking

namespace {

bool isAmong(const std::string& name, const std::vector<std::string>& names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string describeUncheckedOutput(const Comparison& comparison) {
  return "not checked; " + (comparison.agrees() ? "no element is outside the usual tolerance"
                                                : comparison.toString());
}

// Hiding the padding changes the results on purpose, so the checks are of the model that it makes.
Verdict verifyPadded(Graph graph, std::span<const Tensor> inputs,
                     const std::shared_ptr<const Backend>& backend, VerifyOptions options) {
  if (!options.load.skipPadding)
    return checking::verifyGraph(std::move(graph), inputs, backend, options);
  Graph hidden = graph.clone();
  runPasses(hidden, rulesFor(options.load), options.load);
  options.load.skipPadding = false;
  Verdict whole = checking::verifyGraph(std::move(graph), inputs, backend, options);
  if (!whole.passes()) return whole;
  Verdict verdict = checking::verifyGraph(std::move(hidden), inputs, backend, options);
  verdict.rewrites += whole.rewrites;
  verdict.steps += whole.steps;
  return verdict;
}

// Quantising changes the results on purpose, so it is measured, and what follows it is checked.
Verdict verifyQuantized(Graph graph, std::span<const Tensor> inputs,
                        const std::shared_ptr<const Backend>& backend, VerifyOptions options) {
  QuantizationLoss loss = checking::quantizeAndMeasure(graph, inputs, backend, options.load);
  options.load.quantize.clear();
  options.load.keepInFloat.clear();
  options.precision.clear();
  Verdict verdict = verifyPadded(std::move(graph), inputs, backend, options);
  verdict.loss = std::move(loss);
  return verdict;
}

}  // namespace

bool Verdict::passes() const {
  const auto isUnexplained = [&](const auto& output) {
    return isAmong(output.first, uncheckedOutputs) && !output.second.agrees();
  };
  return !fault && std::none_of(outputs.begin(), outputs.end(), isUnexplained);
}

std::string Verdict::toString() const {
  std::string text;
  if (fault) {
    constexpr std::array kKinds = {"the rule", "the kernel", "the plan, at"};
    text = fmt::format("FAULT in {} {}\n  {}\n", kKinds.at(static_cast<size_t>(fault->kind)),
                       quote(fault->name), fault->detail);
    if (!fault->sources.empty()) text += fmt::format("  nodes: {}\n", quoteAll(fault->sources));
    if (!fault->reproducer.empty()) {
      text += fmt::format("  reproducer: {} ({} node{})\n", fault->reproducer.string(),
                          fault->reproducerNodes, fault->reproducerNodes == 1 ? "" : "s");
    }
  } else {
    text = fmt::format("{} rewrites and {} steps agree with the interpreter\n", rewrites, steps);
  }
  for (const UncheckedWork& work : unchecked) {
    text += fmt::format(
        "unchecked: {} of {} elements of {}, which rounding alone can make NaN or infinite\n",
        work.unchecked, work.elements, work.what);
  }
  for (const auto& [name, comparison] : outputs) {
    const std::string outcome = isAmong(name, uncheckedOutputs)
                                    ? describeUncheckedOutput(comparison)
                                    : comparison.toString();
    text += fmt::format("output {}: {}\n", quote(name), outcome);
  }
  for (const std::string& note : notes) text += fmt::format("note: {}\n", note);
  if (loss) text += loss->toString();
  return text;
}

Verdict verifyModel(const ModelSource& model, std::span<const Tensor> inputs,
                    const std::shared_ptr<const Backend>& backend, const VerifyOptions& options) {
  if (!backend) fail("there is no backend to verify");
  const ReadGuard guard;
  if (!options.reproducer.empty()) protectModelFiles(model);
  Graph graph = importFor(model, inputs, options.load.import);
  const auto verify = [&] {
    VerifyOptions given = options;
    given.load = withPrecision(options.load, options.precision);
    return given.load.quantize.empty() ? verifyPadded(std::move(graph), inputs, backend, options)
                                       : verifyQuantized(std::move(graph), inputs, backend, given);
  };
  return withErrorContext([&] { return model.name(); }, verify);
}

}  // namespace mir
