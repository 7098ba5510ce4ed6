#include "translation/graph_inputs.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/support/format.h"

namespace mir::onnx {
namespace {

using Declarations = std::vector<const proto::ValueInfoProto*>;

Declarations fedInputs(const proto::GraphProto& source, std::span<const std::string> initializers) {
  Declarations inputs = runtimeInputs(source);
  const Declarations overridable = overridableInputs(source);
  for (const std::string& name : initializers) {
    const auto hasName = [&](const proto::ValueInfoProto* input) { return input->name() == name; };
    const auto found = std::find_if(overridable.begin(), overridable.end(), hasName);
    if (found == overridable.end()) fail("{} is not an input that has an initializer", quote(name));
    inputs.push_back(*found);
  }
  return inputs;
}

}  // namespace

void GraphInputs::addAll(const proto::GraphProto& source,
                         std::optional<std::span<const Tensor>> examples) {
  const Declarations inputs = fedInputs(source, options_.fedInitializers);
  if (examples && examples->size() != inputs.size())
    fail("the model takes {} inputs, but {} were given", inputs.size(), examples->size());
  for (size_t i = 0; i < inputs.size(); ++i) add(*inputs[i], examples ? &(*examples)[i] : nullptr);
  for (const auto& [name, value] : options_.dimensions) {
    if (!dimensionNames_.contains(name)) fail("no input has a dimension named {}", quote(name));
  }
}

void GraphInputs::add(const proto::ValueInfoProto& input, const Tensor* example) {
  const std::string& name = input.name();
  const auto context = [&] { return "input " + quote(name); };
  const UnwrappedType declared =
      withErrorContext(context, [&] { return unwrapType(input.type()); });
  if (declared.tensor == nullptr)
    fail("input {} is not a tensor, or a sequence or optional of them", quote(name));
  if (declared.type.container != Container::None) {
    addContainer(name, declared.type, *declared.tensor, example);
    return;
  }
  const Type type = {declared.type.element, shapeOf(name, *declared.tensor, example)};
  const Value value =
      withErrorContext(context, [&] { return scope_.graph().addInput(name, type); });
  scope_.define(name, withPinnedValue(name, value));
}

// The items of a sequence may differ in any extent that is not a number.
void GraphInputs::addContainer(const std::string& name, const Type& type,
                               const proto::TypeProto::Tensor& declared, const Tensor* example) {
  ItemShapes shapes = {.isEmpty = false};
  for (const auto& dim : declared.shape().dim())
    shapes.extents.push_back(isNumber(dim) ? std::optional<Dim>(dim.dim_value()) : std::nullopt);
  if (!declared.has_shape()) {
    shapes.extents.resize(undeclaredRank(name, example));
    // Only the operation that takes an item out checks its rank.
    scope_.model().assumptions().hasGuardsWithinRun = true;
  }
  const Value value = scope_.graph().addInput(name, type);
  scope_.model().setItemShapes(value, std::move(shapes));
  scope_.define(name, value);
}

Shape GraphInputs::shapeOf(const std::string& name, const proto::TypeProto::Tensor& declared,
                           const Tensor* example) {
  Shape shape;
  for (const auto& dim : declared.shape().dim())
    shape.push_back(extentOf(name, shape.size(), dim, example));
  if (!declared.has_shape()) {
    const size_t rank = undeclaredRank(name, example);
    while (shape.size() < rank) shape.push_back(extentOf(name, shape.size(), {}, example));
  }
  const auto found = options_.pinnedShapes.find(name);
  if (found == options_.pinnedShapes.end()) return shape;
  // A size that the model declares stays, so that a wrong input is still reported.
  const Extents& pinned = found->second;
  for (size_t axis = 0; axis < std::min(shape.size(), pinned.size()); ++axis) {
    if (!shape[axis].isConstant()) shape[axis] = pinned[axis];
  }
  return shape;
}

Dim GraphInputs::extentOf(const std::string& input, size_t axis,
                          const proto::TensorShapeProto::Dimension& dim, const Tensor* example) {
  if (isNumber(dim)) return dim.dim_value();
  const std::string ownName = axisName(input, axis);
  const std::string name = dimensionName(input, axis, dim);
  const bool isFirst = dimensionNames_.insert(name).second;
  if (const std::optional<int64_t> fixed = options_.dimensions.find(name)) return *fixed;
  const std::string& unshared = isFirst ? name : ownName;
  if (names_ == DimensionNames::Separate) return Dim::symbol(unshared);
  if (example == nullptr || axis >= example->shape().size()) return Dim::symbol(name);
  return Dim::symbol(symbols_.try_emplace({name, example->shape()[axis]}, unshared).first->second);
}

size_t GraphInputs::undeclaredRank(const std::string& name, const Tensor* example) const {
  const auto pinned = options_.pinnedShapes.find(name);
  if (pinned != options_.pinnedShapes.end()) return pinned->second.size();
  if (example != nullptr) return example->shape().size();
  throw InputsNeeded(fmt::format("the rank of input {} is not declared", quote(name)), {});
}

// The input itself, or a constant if its elements are pinned.
Value GraphInputs::withPinnedValue(const std::string& name, Value input) const {
  const auto found = options_.pinnedValues.find(name);
  if (found == options_.pinnedValues.end()) return input;
  const Tensor& pinned = found->second;
  if (pinned.type() != input.type()) {
    fail("input {} has type {}, but {} is expected", quote(name), pinned.type().toString(),
         input.type().toString());
  }
  return constant(scope_.graph(), pinned);
}

}  // namespace mir::onnx
