#include "mir/loader.h"

#include <algorithm>

#include "mir/interpreter.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/text.h"

namespace mir {
namespace {

// The text form opens with "mir", perhaps after a byte-order mark, blank lines and comments.
bool isText(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
  return bytes.starts_with("mir ") || bytes.starts_with("# ");
}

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

Graph readGraph(const std::filesystem::path& path, const onnx::ImportOptions& options) {
  const MappedFile file = mapFile(path);
  if (isText(file.bytes)) return withDimensions(parseText(file.bytes), options.dimensions);
  return onnx::importModel(path, options);
}

std::vector<Rule> chooseRules(const LoadOptions& options) {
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

}  // namespace

Graph loadGraph(const std::filesystem::path& path, const LoadOptions& options,
                std::vector<Remark>* remarks) {
  std::vector<Rule> rules = chooseRules(options);
  return withErrorContext([&] { return path.string(); },
                          [&] {
                            Graph graph = readGraph(path, options.import);
                            if (options.optimize) optimize(graph, std::move(rules), remarks);
                            return graph;
                          });
}

}  // namespace mir
