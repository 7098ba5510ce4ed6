#include "scope.h"

#include <algorithm>
#include <unordered_set>

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/support/extent_folding.h"
#include "mir/support/format.h"
#include "mir/support/op_equality.h"
#include "subgraphs.h"

namespace mir::onnx {
namespace {

// An empty name means "left out" to ONNX, so no tensor can have it.
const std::string kTripName;

// Appends the names that the node's subgraphs read from the graphs around them.
void appendCaptures(const proto::NodeProto& node, std::vector<std::string_view>& names) {
  for (const proto::AttributeProto& attribute : node.attribute()) {
    std::unordered_set<std::string_view> own;
    std::vector<std::string_view> read;
    for (const auto& input : attribute.g().input()) own.insert(input.name());
    for (const auto& initializer : attribute.g().initializer()) own.insert(initializer.name());
    for (const auto& output : attribute.g().output()) read.emplace_back(output.name());
    for (const proto::NodeProto& inner : attribute.g().node()) {
      own.insert(inner.output().begin(), inner.output().end());
      read.insert(read.end(), inner.input().begin(), inner.input().end());
      appendCaptures(inner, read);
    }
    std::copy_if(read.begin(), read.end(), std::back_inserter(names),
                 [&](std::string_view name) { return !own.contains(name); });
  }
}

// The nodes in file order, except that each comes after those whose outputs it reads.
std::vector<const proto::NodeProto*> inDependencyOrder(const proto::GraphProto& graph) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& output : graph.node(i).output()) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }
  std::vector<std::vector<std::string_view>> reads(graph.node_size());
  for (int i = 0; i < graph.node_size(); ++i) {
    reads[i].assign(graph.node(i).input().begin(), graph.node(i).input().end());
    appendCaptures(graph.node(i), reads[i]);
  }
  enum class Mark : uint8_t { Unseen, Open, Done };
  std::vector<Mark> marks(graph.node_size(), Mark::Unseen);
  std::vector<const proto::NodeProto*> order;
  for (int root = 0; root < graph.node_size(); ++root) {
    std::vector<std::pair<int, int>> stack;  // Each node with its next input to follow.
    if (marks[root] == Mark::Unseen) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      const int index = stack.back().first;
      const proto::NodeProto& node = graph.node(index);
      marks[index] = Mark::Open;
      if (stack.back().second == std::ssize(reads[index])) {
        marks[index] = Mark::Done;
        order.push_back(&node);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(reads[index][stack.back().second++]);
      if (producer == producers.end() || marks[producer->second] == Mark::Done) continue;
      if (marks[producer->second] == Mark::Open) {
        fail("the graph has a cycle: node {} reads {}, which depends on it", quote(nameOf(node)),
             quote(producer->first));
      }
      stack.emplace_back(producer->second, 0);
    }
  }
  return order;
}

// Later nodes need to see through this one's arithmetic to know their own shapes.
void foldShapeArithmetic(Graph& graph, size_t firstNew, Results& results) {
  for (const Operation* operation : graph.operationsSince(firstNew)) {
    const Value folded = foldExtents(*operation, evaluateOp);
    if (!folded) continue;
    graph.replaceAllUses(operation->result(), folded);
    std::replace(results.begin(), results.end(), operation->result(), folded);
  }
}

// Whether the two are the same value, or the same few operations on the same values.
bool computeTheSame(Value a, Value b, int& budget) {
  const Operation& left = a.producer();
  const Operation& right = b.producer();
  const auto operandsAgree = [&](Value x, Value y) { return computeTheSame(x, y, budget); };
  return a == b || (--budget > 0 && left.as<ops::Input>() == nullptr && left.resultCount() == 1 &&
                    a.type() == b.type() && sameOp(left.op(), right.op()) &&
                    std::equal(left.operands().begin(), left.operands().end(),
                               right.operands().begin(), right.operands().end(), operandsAgree));
}

const proto::AttributeProto& requiredAttribute(const Node& node, std::string_view name) {
  const proto::AttributeProto* attribute = node.state().attribute(name);
  if (attribute == nullptr) fail("the attribute {} is missing", quote(name));
  return *attribute;
}

}  // namespace

std::vector<const proto::ValueInfoProto*> trueInputs(const proto::GraphProto& graph) {
  std::unordered_set<std::string_view> initializers;
  for (const proto::TensorProto& tensor : graph.initializer()) initializers.insert(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) initializers.insert(sparse.values().name());
  std::vector<const proto::ValueInfoProto*> inputs;
  for (const proto::ValueInfoProto& input : graph.input()) {
    if (!initializers.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

void ModelState::countNode() {
  constexpr size_t kMostNodes = 2'000'000;
  if (++nodes_ > kMostNodes) fail("the model expands to more than {} nodes", kMostNodes);
}

const Operation& ModelState::addOnce(Op op, std::vector<Value> operands) {
  Graph& graph = operands.at(0).graph();
  for (const Operation* earlier : graph.operationsSince(0)) {
    int budget = 64;
    const auto agree = [&](Value a, Value b) { return computeTheSame(a, b, budget); };
    if (earlier->op().index() == op.index() &&
        std::equal(operands.begin(), operands.end(), earlier->operands().begin(),
                   earlier->operands().end(), agree)) {
      return *earlier;
    }
  }
  for (const Value operand : operands) {
    for (std::string& name : inputsBehind(operand)) measuredInputs_.insert(std::move(name));
  }
  return graph.add(std::move(op), std::move(operands)).producer();
}

ItemShapes ModelState::itemShapesOf(Value value) const {
  if (value.type().container == Container::None) return ItemShapes::of(value.shape());
  const auto found = itemShapes_.find(value.output());
  return found != itemShapes_.end() ? found->second : ItemShapes{false, false, {}};
}

void ModelState::setItemShapes(Value value, ItemShapes shapes) {
  if (value.type().container != Container::None) itemShapes_[value.output()] = std::move(shapes);
}

Scope::Scope(Scope& outer, BodyBuilder* body)
    : model_(outer.model_),
      graph_(body != nullptr ? body->graph() : outer.graph_),
      opsets_(outer.opsets_),
      outer_(&outer),
      body_(body),
      depth_(outer.depth_ + 1),
      prefix_(outer.prefix_) {
  constexpr int kDeepest = 48;
  if (depth_ > kDeepest)
    fail("functions and subgraphs are nested more than {} deep, or a function calls itself",
         kDeepest);
}

void Scope::define(const std::string& name, Value value) {
  if (!values_.emplace(name, value).second) fail("the name {} is defined twice", quote(name));
  if (value && value.name().empty()) value.setName(name);
}

std::optional<Value> Scope::find(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const std::optional<Value> outer = outer_ != nullptr ? outer_->find(name) : std::nullopt;
  if (!outer || !*outer || body_ == nullptr) return outer;
  const Value inner = body_->capture(*outer);
  model_.setItemShapes(inner, model_.itemShapesOf(*outer));
  return inner;
}

void Scope::defineInitializers(const proto::GraphProto& source,
                               std::span<const std::optional<MappedFile>> rawData) {
  const auto add = [&](const std::string& name, const auto&... encoded) {
    withErrorContext([&] { return "initializer " + quote(name); },
                     [&] { define(name, constant(graph_, model_.tensors().decode(encoded...))); });
  };
  for (int i = 0; i < source.initializer_size(); ++i) {
    add(source.initializer(i).name(), source.initializer(i),
        rawData.empty() ? std::nullopt : rawData[i]);
  }
  for (const auto& sparse : source.sparse_initializer()) add(sparse.values().name(), sparse);
}

Results Scope::lower(const proto::GraphProto& source) {
  for (const proto::NodeProto* node : inDependencyOrder(source)) {
    withErrorContext(
        [&] { return fmt::format("node {} ({})", quote(nameOf(*node)), node->op_type()); },
        [&] { convert(*node); });
  }
  Results outputs;
  for (const proto::ValueInfoProto& output : source.output()) {
    outputs.push_back(output.name().empty() ? Value() : find(output.name()).value_or(Value()));
    if (!outputs.back()) fail("nothing produces the output {}", quote(output.name()));
  }
  return outputs;
}

void Scope::convert(const proto::NodeProto& node) {
  model_.countNode();
  std::vector<Value> inputs;
  for (const std::string& name : node.input()) {
    const std::optional<Value> input = name.empty() ? Value() : find(name);
    if (!input) fail("its input {} is not defined anywhere", quote(name));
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
  return inner.lower(function.bodyFor(node));
}

Results Scope::applyConverter(const proto::NodeProto& node, std::vector<Value> inputs) {
  NodeState state = {node,  prefix_ + nameOf(node), versionOf(node, opsets_),
                     *this, std::move(inputs),      std::vector<bool>(node.input_size())};
  graph_.setCurrentSources({state.name});
  const size_t firstNew = graph_.nextId();
  const Converter* converter = model_.table().find(node, opsets_);
  if (converter == nullptr) fail("the operator is not supported");
  Results results = converter->convert(Node(state));
  for (int i = 0; i < node.input_size(); ++i) {
    if (state.inputs[i] && !state.wasRead[i])
      fail("input {} ({}) is not supported", i, quote(node.input(i)));
  }
  foldShapeArithmetic(graph_, firstNew, results);
  return results;
}

Results lowerSubgraph(const Node& node, std::string_view name, BodyBuilder* body,
                      std::span<const Value> inputs, Value trip) {
  const proto::AttributeProto& attribute = requiredAttribute(node, name);
  if (!attribute.has_g()) fail("the attribute {} is not a graph", quote(name));
  const std::vector<const proto::ValueInfoProto*> declared = trueInputs(attribute.g());
  if (declared.size() != inputs.size())
    fail("{} must have {} inputs, not {}", quote(name), inputs.size(), declared.size());
  Scope scope(node.state().scope, body);
  if (trip) {
    // Any large odd number keeps the trips of nested loops apart.
    constexpr double kSpread = 1'000'000'007;
    const std::optional<Value> outer = scope.find(kTripName);
    scope.define(kTripName, outer ? *outer * kSpread + trip : trip);
  }
  scope.defineInitializers(attribute.g());
  for (size_t i = 0; i < inputs.size(); ++i) scope.define(declared[i]->name(), inputs[i]);
  Results outputs = scope.lower(attribute.g());
  scope.graph().setCurrentSources({node.state().name});
  return outputs;
}

BodyBuilder bodyFor(const Node& node) {
  BodyBuilder body;
  body.graph().setCurrentSources({node.state().name});
  return body;
}

Results withinBody(const Node& node, BodyBuilder& body,
                   const std::function<Results(const Node&)>& lower) {
  Scope scope(node.state().scope, &body);
  NodeState state = {node.state().proto, node.state().name, node.version(), scope, {}, {}};
  return lower(Node(state));
}

Value tripAround(const Node& node) { return node.state().scope.find(kTripName).value_or(Value()); }

Type typeAttribute(const Node& node, std::string_view name) {
  const auto [type, tensor] = unwrapType(requiredAttribute(node, name).tp());
  if (tensor == nullptr)
    fail("the attribute {} is not the type of a tensor or a sequence", quote(name));
  return type;
}

}  // namespace mir::onnx
