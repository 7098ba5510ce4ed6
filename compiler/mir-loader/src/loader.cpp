#include "mir/loader.h"

#include <algorithm>

#include "mir/binary.h"
#include "mir/interpreter.h"
#include "mir/ir/walks.h"
#include "mir/loading.h"
#include "mir/passes/lowering.h"
#include "mir/runtime/compilation.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/text.h"

namespace mir {
namespace {

Graph withDimensions(Graph graph, const Bindings& dimensions) {
  const std::set<std::string> symbols = inputSymbolsOf(graph);
  for (const auto& [name, value] : dimensions) {
    if (!symbols.contains(name)) fail("no input has a dimension named {}", quote(name));
  }
  return dimensions.begin() == dimensions.end() ? std::move(graph) : graph.clone(dimensions);
}

// Returns whether that pinned anything new.
bool pin(const std::vector<std::string>& names, std::span<const Tensor> inputs,
         const std::vector<std::string>& needed, onnx::ImportOptions& options) {
  bool isNew = false;
  for (size_t i = 0; i < std::min(names.size(), inputs.size()); ++i) {
    isNew |= options.pinnedShapes.try_emplace(names[i], inputs[i].shape()).second;
    if (std::count(needed.begin(), needed.end(), names[i]) == 0) continue;
    if (inputs[i].isOnDevice())
      fail("input {} decides the model's structure, so it must be on the host", quote(names[i]));
    isNew |= options.pinnedValues.try_emplace(names[i], inputs[i].clone()).second;
  }
  return isNew;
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
  return enabledRules(options, backend.loweringRules());
}

void runPasses(Graph& graph, std::vector<Rule> rules, const LoadOptions& options) {
  if (!options.optimize) return;
  Explanation explanation(options);
  optimize(graph, std::move(rules), explanation.remarks());
  explanation.deliver();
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
  using enum ModelSource::Format;
  const ModelSource::Format format = model.format();
  const auto read = [&] {
    if (format == Onnx) return onnx::importModel(model.path(), options);
    Graph graph =
        format == Binary ? readBinary(model.path()) : parseText(mapFile(model.path()).bytes);
    return withDimensions(std::move(graph), options.dimensions);
  };
  return withErrorContext([&] { return model.name(); }, read);
}

Graph importAndPin(const ModelSource& model, std::span<const Tensor> inputs,
                   onnx::ImportOptions& options) {
  while (true) {
    try {
      return readGraph(model, options);
    } catch (const onnx::InputsNeeded& needed) {
      if (!pin(onnx::readSignature(model.path()).inputs, inputs, needed.names(), options)) throw;
    }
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
