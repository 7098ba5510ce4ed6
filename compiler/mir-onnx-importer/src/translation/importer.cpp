#include "mir/onnx/importer.h"

#include <algorithm>
#include <unordered_set>

#include "mir/builder.h"
#include "mir/support/format.h"
#include "translation/scope.h"

namespace mir::onnx {
namespace {

class Importer {
 public:
  Importer(const std::filesystem::path& path, const ImportOptions& options)
      : options_(options),
        file_(readModelFile(path)),
        model_(file_.model, path, options),
        scope_(model_, graph_) {}

  Graph import() && {
    const proto::GraphProto& source = file_.model.graph();
    scope_.defineInitializers(source, file_.rawData);
    for (const proto::ValueInfoProto* input : runtimeInputs(source)) addInput(*input);
    for (const auto& [name, value] : options_.dimensions) {
      if (!dimensionNames_.contains(name)) fail("no input has a dimension named {}", quote(name));
    }
    const Results outputs = lowerNodes();
    graph_.setCurrentSources({});
    if (outputs.empty()) fail("the graph has no output");
    for (int i = 0; i < source.output_size(); ++i)
      graph_.addOutput(source.output(i).name(), outputs[i]);
    for (const std::string& name : options_.extraOutputs) {
      const Value value = scope_.findTensor(name);
      if (!value) fail("the model has no tensor named {}", quote(name));
      graph_.addOutput(name, value);
    }
    graph_.eraseUnused();
    verify(graph_);
    return std::move(graph_);
  }

 private:
  Results lowerNodes() {
    try {
      return scope_.lower(file_.model.graph());
    } catch (const InputsNeeded& needed) {
      // If the shapes are pinned and an extent is still unknown, it comes from the data.
      if (!needed.names().empty() || options_.pinnedShapes.empty()) throw;
      const std::set<std::string>& names = model_.measuredInputs();
      throw InputsNeeded(needed.what(), {names.begin(), names.end()});
    }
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

  // The items of a sequence may differ in any extent that is not a number.
  void addContainerInput(const std::string& name, const Type& type,
                         const proto::TypeProto::Tensor& declared) {
    ItemShapes shapes = {.isEmpty = false};
    for (const auto& dim : declared.shape().dim()) {
      const bool isKnown = dim.has_dim_value() && dim.dim_value() >= 0;
      shapes.extents.push_back(isKnown ? std::optional<Dim>(dim.dim_value()) : std::nullopt);
    }
    if (!declared.has_shape()) {
      const auto pinned = options_.pinnedShapes.find(name);
      if (pinned == options_.pinnedShapes.end()) failUndeclaredRank(name);
      shapes.extents.resize(pinned->second.size());
    }
    const Value value = graph_.addInput(name, type);
    model_.setItemShapes(value, std::move(shapes));
    scope_.define(name, value);
  }

  [[noreturn]] static void failUndeclaredRank(const std::string& name) {
    throw InputsNeeded(fmt::format("the rank of input {} is not declared", quote(name)), {});
  }

  // A size that the model declares stays even if the shape is pinned, so that a wrong input is
  // still reported.
  Shape inputShape(const proto::ValueInfoProto& input, const proto::TypeProto::Tensor& declared) {
    Shape shape;
    for (int axis = 0; axis < declared.shape().dim_size(); ++axis)
      shape.push_back(declaredExtent(input, axis));
    const auto found = options_.pinnedShapes.find(input.name());
    if (found == options_.pinnedShapes.end()) {
      if (!declared.has_shape()) failUndeclaredRank(input.name());
      return shape;
    }
    const Extents& pinned = found->second;
    if (!declared.has_shape()) return {pinned.begin(), pinned.end()};
    for (size_t axis = 0; axis < std::min(shape.size(), pinned.size()); ++axis) {
      if (!shape[axis].isConstant()) shape[axis] = pinned[axis];
    }
    return shape;
  }

  // The input itself, or a constant if its elements are pinned.
  Value withPinnedValue(const std::string& name, Value input) {
    const auto found = options_.pinnedValues.find(name);
    if (found == options_.pinnedValues.end()) return input;
    const Tensor& pinned = found->second;
    if (pinned.type() != input.type()) {
      fail("input {} has type {}, but {} is expected", quote(name), pinned.type().toString(),
           input.type().toString());
    }
    return constant(graph_, pinned);
  }

  void addInput(const proto::ValueInfoProto& input) {
    const std::string& name = input.name();
    const auto context = [&] { return "input " + quote(name); };
    const UnwrappedType declared =
        withErrorContext(context, [&] { return unwrapType(input.type()); });
    if (declared.tensor == nullptr)
      fail("input {} is not a tensor, or a sequence or optional of them", quote(name));
    if (declared.type.container != Container::None) {
      addContainerInput(name, declared.type, *declared.tensor);
      return;
    }
    const Type type = {declared.type.element, inputShape(input, *declared.tensor)};
    const Value value = withErrorContext(context, [&] { return graph_.addInput(name, type); });
    scope_.define(name, withPinnedValue(name, value));
  }

  const ImportOptions& options_;
  ModelFile file_;
  ModelState model_;
  Graph graph_;
  Scope scope_;
  std::unordered_set<std::string> dimensionNames_;
};

// An output may leave its type out, and one that the IR lacks is refused on import.
Type declaredType(const proto::ValueInfoProto& value) {
  try {
    return unwrapType(value.type()).type;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Graph importModel(const std::filesystem::path& path, const ImportOptions& options) {
  return Importer(path, options).import();
}

Signature readSignature(const std::filesystem::path& path) {
  const ModelFile file = readModelFile(path);
  Signature signature;
  for (const proto::ValueInfoProto* input : runtimeInputs(file.model.graph())) {
    signature.inputs.push_back(input->name());
    signature.inputTypes.push_back(declaredType(*input));
  }
  for (const proto::ValueInfoProto& output : file.model.graph().output()) {
    signature.outputs.push_back(output.name());
    signature.outputTypes.push_back(declaredType(output));
  }
  return signature;
}

}  // namespace mir::onnx
