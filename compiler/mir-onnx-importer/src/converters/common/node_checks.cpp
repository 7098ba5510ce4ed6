#include "converters/common/node_checks.h"

#include <algorithm>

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
  return {std::move(name), 1, std::move(checked), "com.microsoft"};
}

void refuseFlags(const Node& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (node.integer(name, 0) > 0) fail("{} is not supported", name);
  }
}

size_t choiceOf(const Node& node, const char* attribute, std::initializer_list<const char*> words) {
  const std::vector<std::string> known(words.begin(), words.end());
  const std::string given = node.text(attribute, known[0]);
  for (size_t i = 0; i < known.size(); ++i) {
    if (given == known[i]) return i;
  }
  fail("{} is {}, which is not one of {}", attribute, quote(given), quoteAll(known));
}

}  // namespace mir::onnx
