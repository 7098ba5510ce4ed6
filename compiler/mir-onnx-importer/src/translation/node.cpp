#include <algorithm>

#include "mir/support/format.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"
#include "shape_inference/guards.h"
#include "translation/scope.h"

namespace mir::onnx {
namespace {

using proto::AttributeProto;

template <class T>
T readAttribute(const NodeState& node, std::string_view name, AttributeProto::AttributeType type,
                std::optional<T> fallback, auto&& read) {
  const AttributeProto* attribute = node.attribute(name);
  if (attribute == nullptr) {
    if (!fallback) fail("the attribute {} is missing", quote(name));
    return std::move(*fallback);
  }
  // The first version of ONNX had no field for the type.
  if (attribute->has_type() && attribute->type() != type) {
    fail("the attribute {} has type {}, not {}", quote(name),
         AttributeProto::AttributeType_Name(attribute->type()),
         AttributeProto::AttributeType_Name(type));
  }
  return read(*attribute);
}

}  // namespace

const AttributeProto* NodeState::attribute(std::string_view attributeName) const {
  const auto& all = proto.attribute();
  const auto found = std::find_if(
      all.begin(), all.end(), [&](const AttributeProto& a) { return a.name() == attributeName; });
  return found == all.end() ? nullptr : &*found;
}

Graph& Node::graph() const { return state_.scope.graph(); }
int64_t Node::version() const { return state_.version; }
size_t Node::inputCount() const { return state_.inputs.size(); }
bool Node::has(size_t index) const { return index < inputCount() && state_.inputs[index]; }

Value Node::input(size_t index) const {
  if (!has(index)) fail("input {} is missing", index);
  state_.wasRead[index] = true;
  return state_.inputs[index];
}

Value Node::optionalInput(size_t index) const { return has(index) ? input(index) : Value(); }

std::vector<Value> Node::inputs() const {
  std::vector<Value> all = {input(0)};
  while (all.size() < inputCount()) all.push_back(input(all.size()));
  return all;
}

Tensor Node::constant(size_t index) const { return knownOrAssumed(*this, input(index)); }

std::vector<Dim> Node::extents(size_t index) const {
  const Value list = input(index);
  const std::vector<std::optional<Dim>> known = knownElements(list);
  std::vector<Dim> extents;
  for (int64_t i = 0; i < std::ssize(known); ++i) {
    const std::optional<Dim>& extent = known[i];
    extents.push_back(extent ? *extent : measure(*this, elementOf(list, i)));
  }
  return extents;
}

size_t Node::outputCount() const { return state_.proto.output_size(); }

bool Node::wantsOutput(size_t index) const {
  return index < outputCount() && !state_.proto.output(static_cast<int>(index)).empty();
}

bool Node::hasAttribute(std::string_view name) const { return state_.attribute(name) != nullptr; }

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return readAttribute(state_, name, AttributeProto::INT, fallback,
                       [](const AttributeProto& a) { return a.i(); });
}

double Node::number(std::string_view name, std::optional<double> fallback) const {
  return readAttribute(state_, name, AttributeProto::FLOAT, fallback,
                       [](const AttributeProto& a) { return a.f(); });
}

std::string Node::text(std::string_view name, std::optional<std::string> fallback) const {
  return readAttribute(state_, name, AttributeProto::STRING, std::move(fallback),
                       [](const AttributeProto& a) { return a.s(); });
}

std::vector<int64_t> Node::integers(std::string_view name,
                                    std::optional<std::vector<int64_t>> fallback) const {
  return readAttribute(state_, name, AttributeProto::INTS, std::move(fallback),
                       [](const AttributeProto& a) {
                         return std::vector<int64_t>(a.ints().begin(), a.ints().end());
                       });
}

std::vector<double> Node::numbers(std::string_view name,
                                  std::optional<std::vector<double>> fallback) const {
  return readAttribute(state_, name, AttributeProto::FLOATS, std::move(fallback),
                       [](const AttributeProto& a) {
                         return std::vector<double>(a.floats().begin(), a.floats().end());
                       });
}

std::vector<std::string> Node::texts(std::string_view name,
                                     std::optional<std::vector<std::string>> fallback) const {
  return readAttribute(state_, name, AttributeProto::STRINGS, std::move(fallback),
                       [](const AttributeProto& a) {
                         return std::vector<std::string>(a.strings().begin(), a.strings().end());
                       });
}

Tensor Node::tensor(std::string_view name) const {
  TensorDecoder& decoder = state_.scope.model().tensors();
  const AttributeProto* attribute = state_.attribute(name);
  if (attribute != nullptr && attribute->has_sparse_tensor())
    return decoder.decode(attribute->sparse_tensor());
  return readAttribute<Tensor>(state_, name, AttributeProto::TENSOR, std::nullopt,
                               [&](const AttributeProto& a) { return decoder.decode(a.t()); });
}

ElementType Node::elementType(std::string_view name, std::optional<ElementType> fallback) const {
  const AttributeProto* attribute = state_.attribute(name);
  if (attribute == nullptr && fallback) return *fallback;
  if (attribute != nullptr && attribute->has_s()) return elementTypeOf(attribute->s());
  return elementTypeOf(integer(name));
}

std::optional<std::vector<int64_t>> Node::integersFrom(std::string_view name, size_t index) const {
  if (!has(index)) return hasAttribute(name) ? std::optional(integers(name)) : std::nullopt;
  const Tensor list = constant(index);
  if (list.size() > 2 * int64_t{kMaxRank})
    fail("{} has {} entries, which is too many", name, list.size());
  return list.toIntegers();
}

}  // namespace mir::onnx
