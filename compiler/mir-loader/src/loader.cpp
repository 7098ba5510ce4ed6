#include "mir/loader.h"

#include <algorithm>

#include "mir/binary.h"
#include "mir/interpreter.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/text.h"

namespace mir {
namespace {

Graph withDimensions(Graph graph, const Bindings& dimensions) {
  std::set<std::string> symbols;
  for (const NamedValue& input : graph.inputs()) {
    for (const Dim& extent : input.value.shape()) extent.collectSymbols(symbols);
  }
  for (const auto& [name, value] : dimensions) {
    if (!symbols.contains(name)) fail("no input has a dimension named {}", quote(name));
  }
  return dimensions.begin() == dimensions.end() ? std::move(graph) : graph.clone(dimensions);
}

Graph readGraph(const std::filesystem::path& path, ModelSource::Format format,
                const onnx::ImportOptions& options) {
  if (format == ModelSource::Format::Onnx) return onnx::importModel(path, options);
  return withDimensions(
      format == ModelSource::Format::Binary ? readBinary(path) : parseText(mapFile(path).bytes),
      options.dimensions);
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

Graph loadGraph(const ModelSource& model, const LoadOptions& options,
                std::vector<Remark>* remarks) {
  std::vector<Rule> rules = rulesFor(options);
  const ModelSource::Format format = model.format();
  return withErrorContext([&] { return model.name(); },
                          [&] {
                            Graph graph = readGraph(model.path(), format, options.import);
                            if (options.optimize) optimize(graph, std::move(rules), remarks);
                            return graph;
                          });
}

}  // namespace mir
