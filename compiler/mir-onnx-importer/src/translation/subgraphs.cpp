#include "translation/subgraphs.h"

#include "mir/builder.h"
#include "mir/support/format.h"
#include "translation/scope.h"

namespace mir::onnx {
namespace {

const proto::AttributeProto& requiredAttribute(const Node& node, std::string_view name) {
  const proto::AttributeProto* attribute = stateOf(node).attribute(name);
  if (attribute == nullptr) fail("the attribute {} is missing", quote(name));
  return *attribute;
}

}  // namespace

Results lowerSubgraph(const Node& node, std::string_view name, BodyBuilder* body,
                      std::span<const Value> inputs, Value trip) {
  const proto::AttributeProto& attribute = requiredAttribute(node, name);
  if (!attribute.has_g()) fail("the attribute {} is not a graph", quote(name));
  const std::vector<const proto::ValueInfoProto*> declared = runtimeInputs(attribute.g());
  if (declared.size() != inputs.size())
    fail("{} must have {} inputs, not {}", quote(name), inputs.size(), declared.size());
  Scope scope(stateOf(node).scope, body);
  if (trip) {
    // Any large odd number keeps the trips of nested loops apart.
    constexpr double kSpread = 1'000'000'007;
    const std::optional<Value> outer = scope.find(Scope::kTripName);
    scope.define(Scope::kTripName, outer ? *outer * kSpread + trip : trip);
  }
  scope.defineInitializers(attribute.g());
  for (size_t i = 0; i < inputs.size(); ++i) scope.define(declared[i]->name(), inputs[i]);
  Results outputs = scope.lower(attribute.g());
  scope.graph().setCurrentSources({stateOf(node).name});
  return outputs;
}

bool declaresAxes(const Node& node, std::string_view name, size_t input) {
  const auto declared = runtimeInputs(requiredAttribute(node, name).g());
  return input < declared.size() && declared[input]->type().tensor_type().shape().dim_size() > 0;
}

BodyBuilder bodyFor(const Node& node) {
  BodyBuilder body;
  body.graph().setCurrentSources({stateOf(node).name});
  return body;
}

Results withinBody(const Node& node, BodyBuilder& body,
                   const std::function<Results(const Node&)>& lower) {
  Scope scope(stateOf(node).scope, &body);
  NodeState state = {.proto = stateOf(node).proto,
                     .name = stateOf(node).name,
                     .version = node.version(),
                     .scope = scope};
  return lower(Node(state));
}

Value enclosingTrip(const Node& node) {
  return stateOf(node).scope.find(Scope::kTripName).value_or(Value());
}

Type typeAttribute(const Node& node, std::string_view name) {
  const auto [type, tensor] = unwrapType(requiredAttribute(node, name).tp());
  if (tensor == nullptr)
    fail("the attribute {} is not the type of a tensor or a sequence", quote(name));
  return type;
}

}  // namespace mir::onnx
