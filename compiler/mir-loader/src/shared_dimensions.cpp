#include "shared_dimensions.h"

#include <algorithm>
#include <map>

#include "mir/support/format.h"

namespace mir {

SharedDimensions::SharedDimensions(const Graph& graph) {
  std::map<std::string_view, Axis> firstAxes;
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const Shape& shape = graph.inputs()[input].value.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<std::string_view> name = shape[axis].symbolName();
      if (!name) continue;
      const auto [first, isFirst] = firstAxes.try_emplace(*name, Axis{input, axis});
      if (!isFirst) pairs_.emplace_back(first->second, Axis{input, axis});
    }
  }
}

bool SharedDimensions::clashIn(std::span<const Tensor> inputs) const {
  const auto exists = [&](const Axis& at) {
    return at.input < inputs.size() && at.axis < inputs[at.input].shape().size();
  };
  const auto sizeOf = [&](const Axis& at) { return inputs[at.input].shape()[at.axis]; };
  return std::any_of(pairs_.begin(), pairs_.end(), [&](const std::pair<Axis, Axis>& pair) {
    return exists(pair.first) && exists(pair.second) && sizeOf(pair.first) != sizeOf(pair.second);
  });
}

void failClash(const Graph& graph, std::span<const Tensor> inputs, const std::string& modelName,
               const Error& cause) {
  std::string_view reason = cause.what();
  if (reason.starts_with(modelName + ": ")) reason.remove_prefix(modelName.size() + 2);
  try {
    bindInputs(graph, inputs);
  } catch (const Error& clash) {
    if (reason == clash.what()) throw cause;
    fail("{}: {}, and the model can't take them as two sizes: {}", modelName, clash.what(), reason);
  }
  throw cause;
}

}  // namespace mir
