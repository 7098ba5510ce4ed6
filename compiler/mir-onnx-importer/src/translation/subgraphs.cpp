#include "translation/subgraphs.h"

#include "mir/builder.h"
#include "mir/support/format.h"
#include "translation/scope.h"

namespace mir::onnx {
namespace {

const proto::AttributeProto& requiredAttribute(const Node& node, std::string_view name) {
  const proto::AttributeProto* attribute = stateOf(node).attribute(name);
  if (attribute == nullptr) failMalformed("the attribute {} is missing", quote(name));
  return *attribute;
}

}  // namespace

Results lowerSubgraph(const Node& node, std::string_view name, BodyBuilder* body,
                      std::span<const Value> inputs, Value trip) {
  const proto::AttributeProto& attribute = requiredAttribute(node, name);
  if (!attribute.has_g()) failMalformed("the attribute {} is not a graph", quote(name));
  const std::vector<const proto::ValueInfoProto*> declared = runtimeInputs(attribute.g());
  if (declared.size() != inputs.size())
    failMalformed("{} must have {} inputs, not {}", quote(name), inputs.size(), declared.size());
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

std::optional<Type> declaredSliceType(const Node& node, size_t output) {
  const auto& outputs = requiredAttribute(node, "body").g().output();
  const size_t conditions = stateOf(node).proto.op_type() == "Loop" ? 1 : 0;
  const auto position = static_cast<int>(conditions + output);
  if (position >= outputs.size()) return std::nullopt;
  const proto::TypeProto::Tensor& declared = outputs[position].type().tensor_type();
  if (declared.elem_type() == proto::TensorProto::UNDEFINED) return std::nullopt;
  Shape shape;
  for (const auto& dim : declared.shape().dim())
    shape.emplace_back(std::max<int64_t>(dim.dim_value(), 0));
  return Type{elementTypeOf(declared.elem_type()), shape};
}

BodyBuilder bodyInPlaceOf(const Node& node) {
  return BodyBuilder::inPlace(node.graph(), stateOf(node).scope.examples());
}

BodyBuilder bodyFor(const Node& node) {
  const Scope& scope = stateOf(node).scope;
  BodyBuilder body(scope.model().guardsBodies() ? scope.examples() : nullptr);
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
