#include "mir/verifier.h"

#include <algorithm>
#include <cmath>

#include "checks.h"
#include "mir/loading.h"
#include "mir/support/format.h"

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

void check(Graph graph, std::span<const Tensor> inputs,
           const std::shared_ptr<const Backend>& backend, const VerifyOptions& options,
           Verdict& verdict) {
  const Noise noise = {.operandError = operandErrorOf(options.precision)};
  Recording recording = record(graph, inputs);
  Values& values = recording[&graph];
  if (auto note = describeFirstNaN(graph, values)) verdict.notes.push_back(std::move(*note));
  const Tensors want = values.of(valuesOf(graph.outputs()));
  const bool isComparable = !isRandom(graph);
  std::vector<std::string> names;
  for (const NamedValue& output : graph.outputs()) names.push_back(output.name);

  verdict.rewrites = checkRules(graph, options.load, recording);
  const StepReport report = checkSteps(std::move(graph), inputs, backend, noise, std::move(values));
  verdict.steps = report.steps;
  bool hasDrifted = false;
  for (size_t i = 0; isComparable && i < want.size(); ++i) {
    verdict.outputs.emplace_back(names[i], compare(report.outputs[i], want[i]));
    hasDrifted = hasDrifted || !verdict.outputs.back().second.agrees();
  }
  if (!isComparable)
    verdict.notes.emplace_back("the model draws random numbers, so its outputs are not compared");
  if (hasDrifted) {
    verdict.notes.push_back(
        "the outputs differ by accumulated rounding, and not by a fault" +
        (report.amplifier.empty() ? "" : "; it grows most in " + report.amplifier));
  }
}

}  // namespace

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
  for (const auto& [name, comparison] : outputs)
    text += fmt::format("output {}: {}\n", quote(name), comparison.toString());
  for (const std::string& note : notes) text += fmt::format("note: {}\n", note);
  return text;
}

Verdict verifyModel(const ModelSource& model, std::span<const Tensor> inputs,
                    const std::shared_ptr<const Backend>& backend, const VerifyOptions& options) {
  if (!backend) fail("there is no backend to verify");
  Graph graph = importFor(model, inputs, options.load.import);
  return withErrorContext(
      [&] { return model.name(); },
      [&] { return checking::verifyGraph(std::move(graph), inputs, backend, options); });
}

}  // namespace mir
