#include "mir/loader.h"

#include <algorithm>

#include "mir/binary.h"
#include "mir/interpreter.h"
#include "mir/ir/walks.h"
#include "mir/loading.h"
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

}  // namespace

std::vector<Rule> rulesFor(const LoadOptions& options) {
  std::vector<Rule> rules = standardRules(evaluateOp);
  rules.insert(rules.end(), options.rules.begin(), options.rules.end());
  std::vector<std::string> names;
  for (const Rule& rule : rules) names.push_back(rule.name);
  for (const std::string& disabled : options.disabledPasses) {
    if (std::find(names.begin(), names.end(), disabled) == names.end()) {
      fail("there is no pass named {}; the passes are {}", quote(disabled), quoteAll(names));
    }
    std::erase_if(rules, [&](const Rule& rule) { return rule.name == disabled; });
  }
  return rules;
}

void runPasses(Graph& graph, std::vector<Rule> rules, const LoadOptions& options) {
  if (!options.optimize) return;
  std::vector<Remark> remarks;
  optimize(graph, std::move(rules), options.explain ? &remarks : nullptr);
  for (const Remark& remark : remarks) options.explain(remark);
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
