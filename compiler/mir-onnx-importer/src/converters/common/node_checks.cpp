#include "converters/common/node_checks.h"

#include <algorithm>

#include "shape_inference/dynamic_extents.h"
#include "translation/scope.h"

namespace mir::onnx {

Converter microsoft(std::string name, std::function<Results(const Node&)> lower,
                    std::vector<std::string_view> attributes) {
  auto checked = [lower = std::move(lower), known = std::move(attributes)](const Node& node) {
    for (const proto::AttributeProto& attribute : stateOf(node).proto.attribute()) {
      // ONNX leaves names that start with two underscores to a tool's own notes.
      const std::string& given = attribute.name();
      if (!given.starts_with("__") && std::find(known.begin(), known.end(), given) == known.end())
        fail("the attribute {} is not supported", quote(given));
    }
    return lower(node);
  };
  return {.name = std::move(name), .convert = std::move(checked), .domain = "com.microsoft"};
}

void refuseFlags(const Node& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (node.integer(name, 0) > 0) fail("{} is not supported", name);
  }
}

std::string choiceOf(const Node& node, const char* attribute,
                     const std::vector<std::string>& words) {
  std::string given = node.text(attribute, words[0]);
  if (std::find(words.begin(), words.end(), given) == words.end())
    fail("{} is {}, which is not one of {}", attribute, quote(given), quoteAll(words));
  return given;
}

void requireAtRunTime(const Node& node, Value condition, std::string what) {
  requireEqual(node, measure(node, condition), 1, std::move(what));
}

}  // namespace mir::onnx
