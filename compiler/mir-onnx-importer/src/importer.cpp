#include "mir/onnx/importer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "converter_table.h"
#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/support/extent_folding.h"
#include "mir/support/format.h"
#include "node_state.h"

namespace mir::onnx {
namespace {

// An initializer that is also listed as an input is treated as a constant.
std::vector<const proto::ValueInfoProto*> trueInputs(const proto::GraphProto& graph) {
  std::unordered_set<std::string_view> initializers;
  for (const proto::TensorProto& tensor : graph.initializer()) initializers.insert(tensor.name());
  std::vector<const proto::ValueInfoProto*> inputs;
  for (const proto::ValueInfoProto& input : graph.input()) {
    if (!initializers.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

// The nodes in file order, except that each comes after those whose outputs it reads.
std::vector<const proto::NodeProto*> inDependencyOrder(const proto::GraphProto& graph) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& output : graph.node(i).output()) {
      if (!output.empty()) producers.emplace(output, i);
    }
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
      if (stack.back().second == node.input_size()) {
        marks[index] = Mark::Done;
        order.push_back(&node);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(node.input(stack.back().second++));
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

class Importer {
 public:
  Importer(const std::filesystem::path& path, const ImportOptions& options)
      : options_(options),
        file_(readModelFile(path)),
        table_(file_.model, options.converters),
        tensors_(path) {}

  Graph import() && {
    const proto::GraphProto& source = file_.model.graph();
    table_.checkCoverage(source);
    if (source.sparse_initializer_size() > 0) fail("sparse initializers are not supported");
    for (int i = 0; i < source.initializer_size(); ++i) {
      const proto::TensorProto& tensor = source.initializer(i);
      withErrorContext([&] { return "initializer " + quote(tensor.name()); },
                       [&] {
                         define(tensor.name(),
                                constant(graph_, tensors_.decode(tensor, file_.rawData[i])));
                       });
    }
    for (const proto::ValueInfoProto* input : trueInputs(source)) addInput(*input);
    for (const auto& [name, value] : options_.dimensions) {
      if (!dimensionNames_.contains(name)) fail("no input has a dimension named {}", quote(name));
    }
    for (const proto::NodeProto* node : inDependencyOrder(source)) {
      withErrorContext(
          [&] { return fmt::format("node {} ({})", quote(nameOf(*node)), node->op_type()); },
          [&] { convert(*node); });
    }
    graph_.setCurrentSources({});
    if (source.output_size() == 0) fail("the graph has no output");
    for (const proto::ValueInfoProto& output : source.output()) {
      if (!values_.contains(output.name()))
        fail("nothing produces the output {}", quote(output.name()));
      graph_.addOutput(output.name(), values_[output.name()]);
    }
    graph_.eraseUnused();
    return std::move(graph_);
  }

 private:
  void define(const std::string& name, Value value) {
    if (!values_.emplace(name, value).second) fail("the name {} is defined twice", quote(name));
    if (value.name().empty()) value.setName(name);
  }

  Dim declaredExtent(const proto::ValueInfoProto& input, int axis) {
    const auto& dim = input.type().tensor_type().shape().dim(axis);
    if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
    // Exporters write "?" or nothing for a size that has no name, and two such needn't be equal.
    const bool isNamed =
        !dim.dim_param().empty() && dim.dim_param() != "?" && dim.dim_param() != "None";
    const std::string name = isNamed ? dim.dim_param() : fmt::format("{}[{}]", input.name(), axis);
    dimensionNames_.insert(name);
    return Dim::symbol(name).substitute(options_.dimensions);
  }

  void addInput(const proto::ValueInfoProto& input) {
    const std::string& name = input.name();
    const auto& declared = input.type().tensor_type();
    if (!input.type().has_tensor_type())
      fail("input {} is not a tensor, which is not supported", quote(name));
    Type type = {withErrorContext([&] { return "input " + quote(name); },
                                  [&] { return elementTypeOf(declared.elem_type()); }),
                 {}};
    for (int axis = 0; axis < declared.shape().dim_size(); ++axis)
      type.shape.push_back(declaredExtent(input, axis));

    if (const auto pinned = options_.pinnedShapes.find(name);
        pinned != options_.pinnedShapes.end()) {
      // A size that the model declares stays, so that a wrong input is still reported.
      if (!declared.has_shape()) type.shape.assign(pinned->second.begin(), pinned->second.end());
      for (size_t axis = 0; axis < std::min(type.shape.size(), pinned->second.size()); ++axis) {
        if (!type.shape[axis].isConstant()) type.shape[axis] = pinned->second[axis];
      }
    } else if (!declared.has_shape()) {
      throw InputsNeeded(fmt::format("the rank of input {} is not declared", quote(name)), {});
    }
    const Value value = withErrorContext([&] { return "input " + quote(name); },
                                         [&] { return graph_.addInput(name, type); });
    const auto pinned = options_.pinnedValues.find(name);
    if (pinned != options_.pinnedValues.end() && pinned->second.type() != type) {
      fail("input {} has type {}, but {} is expected", quote(name),
           pinned->second.type().toString(), type.toString());
    }
    define(name, pinned != options_.pinnedValues.end() ? constant(graph_, pinned->second) : value);
  }

  void convert(const proto::NodeProto& node) {
    NodeState state = {
        node, table_.versionOf(node), graph_, tensors_, {}, std::vector<bool>(node.input_size())};
    for (const std::string& name : node.input()) {
      if (!name.empty() && !values_.contains(name))
        fail("its input {} is not defined anywhere", quote(name));
      state.inputs.push_back(name.empty() ? Value() : values_[name]);
    }
    graph_.setCurrentSources({nameOf(node)});
    const size_t firstNew = graph_.nextId();
    Results results = table_.find(node)->convert(Node(state));
    for (int i = 0; i < node.input_size(); ++i) {
      if (state.inputs[i] && !state.wasRead[i])
        fail("input {} ({}) is not supported", i, quote(node.input(i)));
    }
    foldShapeArithmetic(firstNew, results);
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      if (i >= std::ssize(results) || !results[i])
        fail("output {} ({}) is not supported", i, quote(node.output(i)));
      define(node.output(i), results[i]);
    }
  }

  // Later nodes need to see through this one's arithmetic to know their own shapes.
  void foldShapeArithmetic(size_t firstNew, Results& results) {
    for (const Operation* operation : graph_.operationsSince(firstNew)) {
      const Value folded = foldExtents(*operation, evaluateOp);
      if (!folded) continue;
      graph_.replaceAllUses(operation->result(), folded);
      std::replace(results.begin(), results.end(), operation->result(), folded);
    }
  }

  const ImportOptions& options_;
  ModelFile file_;
  ConverterTable table_;
  TensorDecoder tensors_;
  Graph graph_;
  std::unordered_map<std::string, Value> values_;
  std::unordered_set<std::string> dimensionNames_;
};

}  // namespace

Graph importModel(const std::filesystem::path& path, const ImportOptions& options) {
  return Importer(path, options).import();
}

Signature readSignature(const std::filesystem::path& path) {
  const ModelFile file = readModelFile(path);
  Signature signature;
  for (const proto::ValueInfoProto* input : trueInputs(file.model.graph()))
    signature.inputs.push_back(input->name());
  for (const proto::ValueInfoProto& output : file.model.graph().output())
    signature.outputs.push_back(output.name());
  return signature;
}

}  // namespace mir::onnx
