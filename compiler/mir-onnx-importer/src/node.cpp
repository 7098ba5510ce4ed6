#include <algorithm>
#include <unordered_map>

#include "mir/interpreter.h"
#include "mir/support/extent_folding.h"
#include "mir/support/format.h"
#include "node_state.h"

namespace mir::onnx {
namespace {

using proto::AttributeProto;

const AttributeProto* findAttribute(const NodeState& node, std::string_view name) {
  const auto& all = node.proto.attribute();
  const auto found = std::find_if(all.begin(), all.end(),
                                  [&](const AttributeProto& a) { return a.name() == name; });
  return found == all.end() ? nullptr : &*found;
}

template <class T>
T readAttribute(const NodeState& node, std::string_view name, AttributeProto::AttributeType type,
                std::optional<T> fallback, auto&& read) {
  const AttributeProto* attribute = findAttribute(node, name);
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

// The operations that `value` is computed from, oldest first, which is an order to run them in.
std::vector<const Operation*> ancestryOf(Value value) {
  std::map<size_t, const Operation*> found;
  for (std::vector<Value> pending = {value}; !pending.empty();) {
    const Operation& operation = pending.back().producer();
    pending.pop_back();
    if (found.emplace(operation.id(), &operation).second) {
      pending.insert(pending.end(), operation.operands().begin(), operation.operands().end());
    }
  }
  std::vector<const Operation*> ancestry;
  ancestry.reserve(found.size());
  for (const auto& [id, operation] : found) ancestry.push_back(operation);
  return ancestry;
}

Tensor evaluateNow(Value value) {
  const std::vector<const Operation*> ancestry = ancestryOf(value);
  std::vector<std::string> inputs;
  bool hasSymbols = false;
  for (const Operation* operation : ancestry) {
    if (operation->as<ops::Input>() != nullptr) inputs.push_back(operation->result().name());
    hasSymbols = hasSymbols || !isStatic(operation->op());
  }
  if (hasSymbols || !inputs.empty()) {
    throw InputsNeeded(
        fmt::format("{} must be known at compile time, but it depends on {}", quote(value.name()),
                    inputs.empty() ? "the inputs' shapes" : "input " + quoteAll(inputs)),
        inputs);
  }
  std::unordered_map<const Output*, Tensor> tensors;
  for (const Operation* operation : ancestry) {
    std::vector<Tensor> operands;
    for (const Value operand : operation->operands())
      operands.push_back(tensors.at(operand.output()));
    const std::vector<Tensor> results = evaluateOp(operation->op(), operands);
    for (size_t i = 0; i < results.size(); ++i) tensors[operation->result(i).output()] = results[i];
  }
  return tensors.at(value.output());
}

}  // namespace

Graph& Node::graph() const { return state_.graph; }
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

Tensor Node::constant(size_t index) const { return evaluateNow(input(index)); }

std::vector<Dim> Node::extents(size_t index) const {
  if (!isInteger(input(index).element())) {
    fail("input {} must hold integers, not {}", index, input(index).type().toString());
  }
  if (std::optional<std::vector<Dim>> held = extentsHeldBy(input(index))) return std::move(*held);
  const std::vector<int64_t> values = constant(index).toIntegers();
  return {values.begin(), values.end()};
}

size_t Node::outputCount() const { return state_.proto.output_size(); }

bool Node::wantsOutput(size_t index) const {
  return index < outputCount() && !state_.proto.output(static_cast<int>(index)).empty();
}

bool Node::hasAttribute(std::string_view name) const {
  return findAttribute(state_, name) != nullptr;
}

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

Tensor Node::tensor(std::string_view name) const {
  return readAttribute<Tensor>(
      state_, name, AttributeProto::TENSOR, std::nullopt,
      [&](const AttributeProto& a) { return state_.tensors.decode(a.t()); });
}

ElementType Node::elementType(std::string_view name, std::optional<ElementType> fallback) const {
  const AttributeProto* attribute = findAttribute(state_, name);
  if (attribute == nullptr && fallback) return *fallback;
  return attribute != nullptr && attribute->has_s() ? elementTypeOf(attribute->s())
                                                    : elementTypeOf(integer(name));
}

std::optional<std::vector<int64_t>> Node::integersFrom(std::string_view name, size_t index) const {
  if (has(index)) return constant(index).toIntegers();
  return hasAttribute(name) ? std::optional(integers(name)) : std::nullopt;
}

}  // namespace mir::onnx
