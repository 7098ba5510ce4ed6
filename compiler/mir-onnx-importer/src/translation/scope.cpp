#include "translation/scope.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/passes/extent_folding.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"
#include "reading/node_order.h"
#include "shape_inference/guards.h"

namespace mir::onnx {
namespace {

std::string describe(const proto::NodeProto& node) {
  const std::string& type = node.op_type();
  return fmt::format("node {} ({})", quote(nameOf(node)), isIdentifier(type) ? type : quote(type));
}

// Later nodes need to see through this one's arithmetic to know their own shapes.
void foldShapeArithmetic(Graph& graph, size_t firstNew, Results& results) {
  std::unordered_map<const Output*, Value> replacements;
  for (const Operation* operation : graph.operationsSince(firstNew)) {
    const Value folded = foldExtents(*operation, evaluateOp);
    if (!folded) continue;
    graph.replaceAllUses(operation->result(), folded);
    replacements[operation->result().output()] = folded;
  }
  for (Value& result : results) {
    if (replacements.contains(result.output())) result = replacements[result.output()];
  }
}

// With examples, a node that can't be converted for all inputs may still be for those.
Results convertWithRetries(const Converter& converter, const Node& node) {
  while (true) {
    try {
      return converter.convert(node);
    } catch (const MalformedModel&) {
      throw;
    } catch (const Error& obstacle) {
      node.graph().setCurrentSources({stateOf(node).name});
      if (!hasExamples(node) || !assumeMoreOfInputs(node, obstacle)) throw;
    }
  }
}

}  // namespace

Scope::Scope(Scope& outer, BodyBuilder* body)
    : model_(outer.model_),
      graph_(body != nullptr ? body->graph() : outer.graph_),
      examples_(body != nullptr ? body->examples() : outer.examples_),
      opsets_(outer.opsets_),
      outer_(&outer),
      body_(body),
      depth_(outer.depth_ + 1),
      prefix_(outer.prefix_) {
  checkNesting(depth_);
}

void Scope::define(const std::string& name, Value value) {
  const bool isNew = values_.emplace(name, value).second;
  if (!isNew) failMalformed("the name {} is defined twice", quote(name));
  if (value && value.name().empty()) value.setName(name);
}

std::optional<Value> Scope::find(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (outer_ == nullptr) return std::nullopt;
  const std::optional<Value> outer = outer_->find(name);
  if (!outer || !*outer || body_ == nullptr) return outer;
  const Value inner = body_->capture(*outer);
  model_.setItemShapes(inner, model_.itemShapesOf(*outer));
  return inner;
}

Value Scope::findTensor(const std::string& name) {
  if (name == kTripName) return {};
  return find(name).value_or(Value());
}

void Scope::defineInitializers(const proto::GraphProto& source,
                               std::span<const std::optional<MappedFile>> rawData,
                               std::span<const std::string> fed) {
  const auto add = [&](const std::string& name, const auto&... encoded) {
    if (std::find(fed.begin(), fed.end(), name) != fed.end()) return;
    const auto context = [&] { return "initializer " + quote(name); };
    withErrorContext(context, [&] {
      const Tensor tensor = model_.tensors().decode(encoded...);
      define(name, constant(graph_, tensor));
    });
  };
  for (int i = 0; i < source.initializer_size(); ++i) {
    add(source.initializer(i).name(), source.initializer(i),
        rawData.empty() ? std::nullopt : rawData[i]);
  }
  for (const auto& sparse : source.sparse_initializer()) add(sparse.values().name(), sparse);
}

Results Scope::lower(const proto::GraphProto& source) {
  for (const proto::NodeProto* node : inDependencyOrder(source)) {
    withErrorContext([&] { return describe(*node); }, [&] { convert(*node); });
  }
  Results outputs;
  for (const proto::ValueInfoProto& output : source.output()) {
    const Value value = findTensor(output.name());
    if (!value) failMalformed("nothing produces the output {}", quote(output.name()));
    outputs.push_back(value);
  }
  return outputs;
}

void Scope::convert(const proto::NodeProto& node) {
  throwIfStopped();
  model_.countNodes(1);
  std::vector<Value> inputs;
  for (const std::string& name : node.input()) {
    const std::optional<Value> input = name.empty() ? Value() : find(name);
    if (!input) failMalformed("its input {} is not defined anywhere", quote(name));
    inputs.push_back(*input);
  }
  const LocalFunction* function = model_.table().findFunction(node);
  const Results results = function != nullptr ? call(*function, node, std::move(inputs))
                                              : applyConverter(node, std::move(inputs));
  for (int i = 0; i < node.output_size(); ++i) {
    if (node.output(i).empty()) continue;
    if (i >= std::ssize(results) || !results[i])
      fail("output {} ({}) is not supported", i, quote(node.output(i)));
    define(node.output(i), results[i]);
  }
}

Results Scope::call(const LocalFunction& function, const proto::NodeProto& node,
                    std::vector<Value> inputs) {
  const auto& names = function.proto->input();
  if (std::ssize(inputs) > names.size())
    fail("the function takes {} inputs, not {}", names.size(), inputs.size());
  inputs.resize(names.size());
  Scope inner(*this, nullptr);
  inner.outer_ = nullptr;
  inner.opsets_ = function.opsets;
  inner.prefix_ = prefix_ + nameOf(node) + "/";
  if (const std::optional<Value> trip = find(kTripName)) inner.define(kTripName, *trip);
  for (int i = 0; i < names.size(); ++i) inner.define(names[i], inputs[i]);
  // A graph that the call passes reads the caller's names, which must not pass for the function's.
  for (const std::string_view captured : capturesOf(node)) {
    const std::string name(captured);
    const std::optional<Value> value = name.empty() ? std::nullopt : find(name);
    if (value && inner.find(name) != value) inner.define(name, *value);
  }
  return inner.lower(function.bodyFor(node, [&](size_t nodes) { model_.countNodes(nodes); }));
}

Results Scope::applyConverter(const proto::NodeProto& node, std::vector<Value> inputs) {
  NodeState state = {.proto = node,
                     .name = prefix_ + nameOf(node),
                     .version = versionOf(node, opsets_),
                     .scope = *this,
                     .inputs = std::move(inputs),
                     .wasRead = std::vector<bool>(node.input_size())};
  graph_.setCurrentSources({state.name});
  const size_t firstNew = graph_.nextId();
  const Converter* converter = model_.table().find(node, opsets_);
  if (converter == nullptr) fail("the operator is not supported");
  Results results = convertWithRetries(*converter, Node(state));
  for (int i = 0; i < node.input_size(); ++i) {
    if (state.inputs[i] && !state.wasRead[i])
      fail("input {} ({}) is not supported", i, quote(node.input(i)));
  }
  foldShapeArithmetic(graph_, firstNew, results);
  return results;
}

}  // namespace mir::onnx
