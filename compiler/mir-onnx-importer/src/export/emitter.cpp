#include "export/emitter.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/dims/expression.h"
#include "mir/ir/axes.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "reading/data_types.h"

namespace mir::onnx::exporting {
namespace {

using proto::AttributeProto;

void setValue(AttributeProto& target, int64_t integer) {
  target.set_type(AttributeProto::INT);
  target.set_i(integer);
}

void setValue(AttributeProto& target, float real) {
  target.set_type(AttributeProto::FLOAT);
  target.set_f(real);
}

void setValue(AttributeProto& target, const std::string& text) {
  target.set_type(AttributeProto::STRING);
  target.set_s(text);
}

void setValue(AttributeProto& target, const Extents& list) {
  target.set_type(AttributeProto::INTS);
  target.mutable_ints()->Add(list.begin(), list.end());
}

void setValue(AttributeProto& target, const Type& type) {
  target.set_type(AttributeProto::TYPE_PROTO);
  describeType(*target.mutable_tp(), type);
  // It is the type of an absent item, which has no rank.
  if (target.tp().has_tensor_type()) target.mutable_tp()->mutable_tensor_type()->clear_shape();
}

void setValue(AttributeProto& target, const proto::GraphProto& graph) {
  target.set_type(AttributeProto::GRAPH);
  *target.mutable_g() = graph;
}

void setAttribute(AttributeProto& target, const Attribute& attribute) {
  target.set_name(attribute.name);
  std::visit([&](const auto& value) { setValue(target, value); }, attribute.value);
}

}  // namespace

int64_t exportedType(ElementType element) {
  if (isNarrow(element)) fail("the element type {} can't be written as ONNX", nameOf(element));
  return dataTypeOf(element);
}

void describeType(proto::TypeProto& target, const Type& type) {
  proto::TypeProto* inner = &target;
  if (type.container == Container::Optional || type.container == Container::OptionalSequence)
    inner = inner->mutable_optional_type()->mutable_elem_type();
  if (type.container == Container::Sequence || type.container == Container::OptionalSequence)
    inner = inner->mutable_sequence_type()->mutable_elem_type();
  inner->mutable_tensor_type()->set_elem_type(static_cast<int32_t>(exportedType(type.element)));
  if (type.container != Container::None) return;
  auto& shape = *inner->mutable_tensor_type()->mutable_shape();
  for (const Dim& extent : type.shape) {
    auto& dim = *shape.add_dim();
    if (extent.isConstant()) dim.set_dim_value(*extent.constant());
    if (extent.symbolName()) dim.set_dim_param(std::string(*extent.symbolName()));
  }
}

Name Emitter::unique(const std::string& hint) {
  Name name = hint;
  while (model_.takenNames.contains(name)) {
    int& lastSuffix = model_.takenNames[hint];
    ++lastSuffix;
    name = fmt::format("{}_{}", hint, lastSuffix);
  }
  model_.takenNames.try_emplace(name);
  return name;
}

void Emitter::setOrigin(const Operation& operation) {
  origin_ = operation.sources().empty() ? "" : operation.sources().back() + "/";
}

std::vector<Name> Emitter::node(const std::string& type, const std::vector<Name>& inputs,
                                const Attributes& attributes, size_t outputCount) {
  proto::NodeProto& node = *target_.add_node();
  const size_t dot = type.rfind('.');
  node.set_op_type(type.substr(dot + 1));
  if (dot != std::string::npos) node.set_domain(type.substr(0, dot));
  if (node.has_domain()) model_.usedContrib = true;
  for (size_t i = 0; i < outputCount; ++i) node.add_output(unique(origin_ + node.op_type()));
  node.set_name(node.output(0));
  for (const Name& input : inputs) node.add_input(input);
  for (const Attribute& attribute : attributes) setAttribute(*node.add_attribute(), attribute);
  return {node.output().begin(), node.output().end()};
}

Name Emitter::node(const std::string& type, const std::vector<Name>& inputs,
                   const Attributes& attributes) {
  return node(type, inputs, attributes, 1)[0];
}

void Emitter::define(Value value, const Name& name) {
  names_[value.output()] = name;
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    if (const auto symbol = value.extent(axis).symbolName())
      symbols_.try_emplace(std::string(*symbol), Axis{name, axis});
  }
}

std::vector<Name> Emitter::namesOf(std::span<const Value> values) {
  std::vector<Name> names;
  for (const Value value : values) names.push_back((*this)[value]);
  return names;
}

Name Emitter::operator[](Value value) {
  if (const auto found = names_.find(value.output()); found != names_.end()) return found->second;
  Name name = constant(value.definedBy<ops::Constant>()->value, value.name());
  names_[value.output()] = name;
  return name;
}

Name Emitter::constant(const Tensor& tensor, const std::string& hint) {
  constexpr size_t kSmallBytes = 128;
  std::string key;
  if (tensor.byteSize() <= kSmallBytes) {
    key = tensor.type().toString().append(bytesOf(tensor));
    if (model_.smallConstants.contains(key)) return model_.smallConstants[key];
  }
  proto::TensorProto& initializer = *model_.main.add_initializer();
  initializer.set_name(unique(hint.empty() ? "constant" : hint));
  initializer.set_data_type(static_cast<int32_t>(exportedType(tensor.element())));
  initializer.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  model_.weights.push_back(tensor);
  if (!key.empty()) model_.smallConstants[key] = initializer.name();
  return initializer.name();
}

Name Emitter::number(double value, ElementType element) {
  return constant(Tensor::ofReals(element, {}, {&value, 1}));
}

Name Emitter::integers(const Extents& values) {
  return constant(Tensor::ofIntegers(ElementType::I64, {std::ssize(values)}, values));
}

Name Emitter::extents(std::span<const Dim> dims) {
  if (const std::optional<Extents> known = staticExtents(dims)) return integers(*known);
  if (dims.size() == 1) return asVector(dims[0]);
  Name& name = reusable_["extents " + toString(dims)];
  if (!name.empty()) return name;
  std::vector<Name> parts;
  for (const Dim& dim : dims) parts.push_back(asVector(dim));
  name = node("Concat", parts, {{"axis", 0}});
  return name;
}

Name Emitter::extent(const Dim& dim) {
  if (const auto known = dim.constant())
    return constant(Tensor::ofIntegers(ElementType::I64, {}, {&*known, 1}));
  Name& name = reusable_["scalar " + dim.toString()];
  if (name.empty()) name = node("Squeeze", {asVector(dim)});
  return name;
}

Name Emitter::asVector(const Dim& dim) {
  if (dim.isConstant()) return integers({*dim.constant()});
  Name& name = reusable_["extent " + dim.toString()];
  if (name.empty()) name = compute(dim);
  return name;
}

Name Emitter::readSymbol(const std::string& symbol) {
  const auto found = symbols_.find(symbol);
  if (found == symbols_.end()) {
    if (outer_ == nullptr) fail("no tensor has the extent {}", quote(symbol));
    return outer_->asVector(Dim::symbol(symbol));
  }
  const auto& [tensor, axis] = found->second;
  return node("Shape", {tensor}, {{"start", axis}, {"end", axis + 1}});
}

Name Emitter::compute(const Dim& dim) {
  using Kind = DimExpression::Kind;
  const auto [kind, arguments] = expressionOf(dim);
  if (kind == Kind::Symbol) return readSymbol(std::string(*dim.symbolName()));
  Name result = asVector(arguments[0]);
  for (const Dim& argument : std::span(arguments).subspan(1)) {
    Name next = asVector(argument);
    if (kind == Kind::Broadcast) {
      result = node("Where", {node("Equal", {result, integers({1})}), next, result});
    } else if (kind == Kind::FloorDiv) {
      // Div rounds towards zero where Mod floors, and neither may meet a zero.
      if (!provablyDifferent(argument, 0)) {
        const Name isZero = node("Equal", {next, integers({0})});
        result = node("Where", {isZero, next, result});
        next = node("Where", {isZero, integers({1}), next});
      }
      if (!provablyAtMost(0, arguments[0]) || !provablyAtMost(0, argument))
        result = node("Sub", {result, node("Mod", {result, next})});
      result = node("Div", {result, next});
    } else {
      const std::map<Kind, std::string> types = {
          {Kind::Sum, "Add"}, {Kind::Product, "Mul"}, {Kind::Min, "Min"}, {Kind::Max, "Max"}};
      result = node(types.at(kind), {result, next});
    }
  }
  return result;
}

Name Emitter::cast(const Name& x, ElementType from, ElementType to) {
  return from == to ? x : node("Cast", {x}, {{"to", exportedType(to)}});
}

Name Emitter::transpose(const Name& x, const Axes& perm) {
  return isIdentity(perm) ? x : node("Transpose", {x}, {{"perm", perm}});
}

// A target of numbers alone, where 0 keeps an extent and -1 infers one, saves the shape arithmetic.
Name Emitter::reshape(const Name& x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  Extents target;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool isKept = !to[axis].isConstant() && axis < from.size() && from[axis] == to[axis];
    target.push_back(isKept ? 0 : to[axis].constant().value_or(-1));
  }
  const auto inferred = std::count(target.begin(), target.end(), -1);
  const auto kept = std::count(target.begin(), target.end(), 0);
  // A kept extent may be 0, and then nothing can be inferred.
  const int mostInferred = kept == 0 ? 1 : 0;
  const bool hasZero = std::count(to.begin(), to.end(), Dim(0)) > 0;
  if (!hasZero && inferred <= mostInferred) return node("Reshape", {x, integers(target)});
  return node("Reshape", {x, extents(to)}, {{"allowzero", 1}});
}

Name Emitter::slice(const Name& x, int64_t axis, const Dim& start, const Dim& extent,
                    int64_t step) {
  const Dim end = start + extent * step;
  if (step > 0) {
    return node("Slice", {x, asVector(start), asVector(end), integers({axis}), integers({step})});
  }
  // Slice would count an end of -1 from the back, so the elements are taken forwards and reversed.
  const Name forwards = slice(x, axis, end - step, extent, -step);
  return node("Slice",
              {forwards, integers({-1}), integers({INT64_MIN}), integers({axis}), integers({-1})});
}

}  // namespace mir::onnx::exporting
