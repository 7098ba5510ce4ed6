#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "mir/interpreter.h"
#include "mir/loading.h"
#include "mir/passes/quantize_weights.h"
#include "mir/support/format.h"

namespace mir {
namespace {

// Those of its nodes, and that of its result.
std::vector<std::string> namesOfLayer(const Operation& layer) {
  std::vector<std::string> own = layer.sources();
  if (!layer.result().name().empty()) own.push_back(layer.result().name());
  if (own.empty()) own.emplace_back("(unnamed)");
  return own;
}

bool names(const std::string& pattern, const Operation& layer) {
  const std::vector<std::string> own = namesOfLayer(layer);
  return std::any_of(own.begin(), own.end(), [&](const std::string& name) {
    return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace

bool isQuantizing(std::string_view precision) { return precision == "int8" || precision == "int4"; }

LoadOptions withPrecision(LoadOptions options, const std::string& precision) {
  if (isQuantizing(precision)) options.quantize = precision;
  return options;
}

bool quantizeWeights(Graph& graph, const LoadOptions& options, std::vector<Remark>* remarks,
                     const std::function<bool(const std::string&)>& isWanted) {
  if (options.quantize.empty() && options.keepInFloat.empty()) return false;
  if (options.quantize.empty())
    fail("layers can be kept in float only with the precision int8 or int4");
  if (!isQuantizing(options.quantize))
    fail("a model can be quantised to int8 or int4, not {}", quote(options.quantize));
  std::set<std::string> unused(options.keepInFloat.begin(), options.keepInFloat.end());
  const auto keepsInFloat = [&](const Operation& layer) {
    bool isKept = false;
    for (const std::string& pattern : options.keepInFloat) {
      if (!names(pattern, layer)) continue;
      unused.erase(pattern);
      isKept = true;
    }
    return isKept || (isWanted && !isWanted(namesOfLayer(layer).front()));
  };
  const int bits = options.quantize == "int8" ? 8 : 4;
  optimize(graph, {quantizingRule({bits, keepsInFloat}, evaluateOp)}, remarks);
  if (!unused.empty())
    fail("no layer that would be quantised is named {}, so it can't be kept in float",
         quote(*unused.begin()));
  return true;
}

}  // namespace mir
