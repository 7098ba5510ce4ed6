#include "mir/loader.h"

#include <algorithm>

#include "mir/interpreter.h"
#include "mir/ir/outputs.h"
#include "mir/loading.h"
#include "mir/open_model.h"
#include "mir/passes/lowering.h"
#include "mir/passes/padding.h"
#include "mir/runtime/compilation.h"
#include "mir/support/format.h"
#include "shared_dimensions.h"

namespace mir {
namespace {

Graph specialisedFor(const OpenModel& model, std::span<const Tensor> inputs,
                     const onnx::ImportOptions& options) {
  using enum onnx::GuardPlacement;
  auto [graph, assumptions] = model.specialise(options, inputs, Anywhere);
  if (!assumptions.hasGuardsInBodies) return std::move(graph);
  try {
    interpret(graph, inputs);
    return std::move(graph);
  } catch (const Error&) {
    return model.specialise(options, inputs, MainGraph).graph;
  }
}

RuleSets enabledRules(const LoadOptions& options, std::vector<Rule> lowering) {
  RuleSets rules = {.passes = standardRules(evaluateOp), .lowering = std::move(lowering)};
  rules.passes.insert(rules.passes.end(), options.rules.begin(), options.rules.end());
  std::vector<std::string> names;
  for (const Rule& rule : rules.passes) names.push_back(rule.name);
  for (const Rule& rule : rules.lowering) names.push_back(rule.name);
  for (const std::string& disabled : options.disabledPasses) {
    if (std::find(names.begin(), names.end(), disabled) == names.end())
      fail("there is no pass named {}; the passes are {}", quote(disabled), quoteAll(names));
    const auto isDisabled = [&](const Rule& rule) { return rule.name == disabled; };
    std::erase_if(rules.passes, isDisabled);
    std::erase_if(rules.lowering, isDisabled);
  }
  return rules;
}

// Collects remarks only if the options ask for them.
class Explanation {
 public:
  explicit Explanation(const LoadOptions& options) : options_(options) {}

  std::vector<Remark>* remarks() { return options_.explain ? &remarks_ : nullptr; }
  void deliver() const {
    for (const Remark& remark : remarks_) options_.explain(remark);
  }

 private:
  const LoadOptions& options_;
  std::vector<Remark> remarks_;
};

Program compileWith(RuleSets rules, Graph graph, const std::shared_ptr<const Backend>& backend,
                    const LoadOptions& options) {
  runPasses(graph, std::move(rules.passes), options);
  Explanation explanation(options);
  Program program =
      compileProgram(std::move(graph), backend, evaluateOp,
                     {.lowering = std::move(rules.lowering), .remarks = explanation.remarks()});
  explanation.deliver();
  return program;
}

}  // namespace

std::vector<Rule> rulesFor(const LoadOptions& options) { return enabledRules(options, {}).passes; }

RuleSets rulesFor(const LoadOptions& options, const Backend& backend) {
  return enabledRules(options, loweringRulesOf(backend));
}

void runPasses(Graph& graph, std::vector<Rule> rules, const LoadOptions& options) {
  Explanation explanation(options);
  if (options.optimize) optimize(graph, std::move(rules), explanation.remarks());
  if (quantizeWeights(graph, options, explanation.remarks()) && options.optimize)
    optimize(graph, rulesFor(options), explanation.remarks());
  hidePaddingIfAsked(graph, options);
  explanation.deliver();
}

void hidePaddingIfAsked(Graph& graph, const LoadOptions& options) {
  if (!options.skipPadding) return;
  const std::string obstacle = hidePadding(graph);
  if (!obstacle.empty() && options.warn) options.warn("padding is not skipped: " + obstacle);
}

void runLowering(Graph& graph, std::vector<Rule> rules, const LoadOptions& options) {
  Explanation explanation(options);
  applyRules(graph, std::move(rules), explanation.remarks());
  explanation.deliver();
}

Program compileGraph(Graph graph, const std::shared_ptr<const Backend>& backend,
                     const LoadOptions& options) {
  return compileWith(rulesFor(options, *backend), std::move(graph), backend, options);
}

std::optional<Program> compileSubset(const Program& whole, std::span<const size_t> outputs,
                                     const LoadOptions& options) {
  const std::shared_ptr<const Backend>& backend = backendOf(whole);
  if (!backend->createDevice()->sharesHostMemory()) return std::nullopt;
  std::vector<NamedValue> kept;
  for (const size_t i : outputs) kept.push_back(whole.graph().outputs()[i]);
  Graph graph = withOutputs(whole.graph(), kept);
  RuleSets rules = rulesFor(options, *backend);
  if (options.optimize) optimize(graph, std::move(rules.passes));
  return compileProgram(std::move(graph), backend, evaluateOp,
                        {.lowering = std::move(rules.lowering), .sibling = &whole});
}

Program loadProgram(const ModelSource& model, const std::shared_ptr<const Backend>& backend,
                    const LoadOptions& options) {
  // A misspelt pass is refused before a large model is read.
  RuleSets rules = rulesFor(options, *backend);
  Graph graph = readGraph(model, options.import);
  const auto compile = [&] {
    return compileWith(std::move(rules), std::move(graph), backend, options);
  };
  return withErrorContext([&] { return model.name(); }, compile);
}

Graph readGraph(const ModelSource& model, const onnx::ImportOptions& options) {
  return OpenModel(model).graph(options);
}

Graph importFor(const ModelSource& model, std::span<const Tensor> inputs,
                const onnx::ImportOptions& options) {
  const OpenModel open(model);
  Graph usual;
  try {
    usual = open.graph(options);
  } catch (const onnx::InputsNeeded&) {
    return specialisedFor(open, inputs, options);
  }
  if (!SharedDimensions(usual).clashIn(inputs)) return usual;
  try {
    return specialisedFor(open, inputs, options);
  } catch (const Error& error) {
    failClash(usual, inputs, model.name(), error);
  }
}

Graph loadGraph(const ModelSource& model, const LoadOptions& options) {
  std::vector<Rule> rules = rulesFor(options);
  Graph graph = readGraph(model, options.import);
  withErrorContext([&] { return model.name(); },
                   [&] { runPasses(graph, std::move(rules), options); });
  return graph;
}

}  // namespace mir
