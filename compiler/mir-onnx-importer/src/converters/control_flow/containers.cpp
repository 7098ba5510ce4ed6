// Sequences and optionals. A sequence whose items are known stays a plain list of values.

#include "converters/control_flow/containers.h"

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/control_flow/loops.h"
#include "converters/families.h"
#include "converters/tensor/slicing.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/guards.h"
#include "shape_inference/item_shapes.h"

namespace mir::onnx {
namespace {

bool isPacked(Value container) { return container.definedBy<ops::Pack>() != nullptr; }

Value pack(const Node& node, Graph& graph, const Type& type, const std::vector<Value>& items) {
  ItemShapes shapes;
  for (const Value item : items) shapes = shapes.joined(itemShapesOf(node, item));
  return withItemShapes(node, graph.add(ops::Pack{type}, items), shapes);
}

Value sequenceOf(const Node& node, Graph& graph, ElementType element,
                 const std::vector<Value>& items = {}) {
  return pack(node, graph, {element, {}, Container::Sequence}, items);
}

Value lengthOf(Value container) {
  Graph& graph = container.graph();
  return isPacked(container) ? dimValue(graph, std::ssize(container.producer().operands()))
                             : graph.add(ops::Length{}, {container});
}

Value asPosition(Value given) { return cast(reshape(given, {}), ElementType::I64); }

// The index among a Pack's operands, if it is known and is one of the first `length + spare`.
std::optional<int64_t> packedIndex(Value container, Value position, int64_t spare = 0) {
  if (!isPacked(container)) return std::nullopt;
  const std::optional<Tensor> known = tryEvaluate(position);
  if (!known) return std::nullopt;
  const int64_t length = std::ssize(container.producer().operands());
  const int64_t index = known->at(0).integer();
  if (index < -length || index >= length + spare) return std::nullopt;
  return index < 0 ? index + length : index;
}

// Inserts `item` or, if that is null, removes one.
Value splice(const Node& node, Value sequence, Value position, Value item) {
  const int64_t spare = item ? 1 : 0;  // An item may also go after the last.
  if (const std::optional<int64_t> index = packedIndex(sequence, position, spare)) {
    std::vector<Value> items = sequence.producer().operands();
    if (item) {
      items.insert(items.begin() + *index, item);
    } else {
      items.erase(items.begin() + *index);
    }
    return pack(node, sequence.graph(), sequence.type(), items);
  }
  std::vector<Value> operands = {sequence, position};
  ItemShapes shapes = itemShapesOf(node, sequence);
  if (item) {
    operands.push_back(item);
    shapes = shapes.joined(itemShapesOf(node, item));
  }
  return withItemShapes(node, sequence.graph().add(ops::Splice{}, operands), shapes);
}

Value lowerSequenceInsert(const Node& node) {
  const Value position = node.has(2) ? asPosition(node.input(2)) : lengthOf(node.input(0));
  return splice(node, node.input(0), position, node.input(1));
}

Value lowerSequenceErase(const Node& node) {
  const Value position = node.has(1) ? asPosition(node.input(1)) : dimValue(node.graph(), -1);
  return splice(node, node.input(0), position, {});
}

Value lowerConcatFromSequence(const Node& node) {
  const Value sequence = node.input(0);
  const bool stacks = node.flag("new_axis");
  ItemShapes shapes = itemShapesOf(node, sequence);
  if (shapes.isEmpty) fail("the sequence is empty");
  if (!shapes.hasOneRank) fail("the items must have one rank");
  const int64_t axis =
      normalisedAxis(node.integer("axis"), std::ssize(shapes.extents) + (stacks ? 1 : 0));
  if (isPacked(sequence)) {
    const std::vector<Value>& items = sequence.producer().operands();
    return stacks ? stack(items, axis) : concat(items, axis);
  }
  if (stacks) shapes.extents.emplace(shapes.extents.begin() + axis);
  shapes.extents[axis].reset();
  ops::Join op = {.axis = axis, .stacks = stacks};
  op.shape = shapeFrom(node, shapes, op.defines);
  return node.graph().add(op, {sequence});
}

// Sequences of `count` items, where `make` gives one item for each on every trip.
Results buildSequences(const Node& node, Value count,
                       const std::function<Results(const Node&, BodyBuilder&, Value trip)>& make) {
  const auto makeWithin = [&](BodyBuilder& body, Value trip) {
    return withinBody(node, body, [&](const Node& inner) { return make(inner, body, trip); });
  };
  // A first body is built only to learn the items' types.
  BodyBuilder probe = bodyFor(node);
  std::vector<Value> sequences;
  for (const Value item : makeWithin(probe, probe.addTrip()))
    sequences.push_back(sequenceOf(node, node.graph(), item.element()));
  const auto step = [&](BodyBuilder& body, Value trip, std::span<const Value> soFar) {
    Results outputs = scalar(body.graph(), ElementType::Bool, 1);
    const Results items = makeWithin(body, trip);
    for (size_t i = 0; i < items.size(); ++i)
      outputs.push_back(splice(node, soFar[i], trip, items[i]));
    return outputs;
  };
  return buildLoop(node, count, scalar(node.graph(), ElementType::Bool, 1), sequences, step);
}

Results lowerSplitToSequence(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", 0), x.rank());
  const Dim& extent = x.extent(axis);
  const bool keepsAxis = node.has(1) || node.flag("keepdims", true);
  Shape sizes = node.has(1) ? node.extents(1) : Shape{1};
  if (!node.has(1) || node.input(1).rank() == 0) {
    const Dim size = sizes[0];
    node.graph().require({1, Requirement::Relation::AtMost, size, "the parts can't be empty"});
    const Dim count = ceilDiv(extent, size);
    constexpr int64_t kMostListed = 1024;
    if (count.constant().value_or(INT64_MAX) > kMostListed) {
      const auto part = [&](const Node& inner, BodyBuilder& body, Value trip) {
        const Value whole = body.capture(x);
        if (size == 1) return gather(whole, {keepsAxis ? withRank(trip, 1) : trip}, axis);
        return sliceAtRunTime(inner, whole, axis, trip * extentLike(trip, size),
                              extentLike(trip, size));
      };
      return buildSequences(node, dimValue(node.graph(), count), part);
    }
    sizes.assign(*count.constant(), size);
    if (!sizes.empty()) sizes.back() = extent - size * (count - 1);
  }
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(keepsAxis ? slice(x, axis, start, size) : pick(x, axis, start));
    start = start + size;
  }
  requireEqual(node, start, extent, "the parts must add up to the whole axis");
  return sequenceOf(node, node.graph(), x.element(), parts);
}

Results lowerSequenceMap(const Node& node) {
  const std::vector<Value> inputs = node.inputs();
  const auto mapItems = [&](const Node& inner, BodyBuilder& body, Value trip) {
    std::vector<Value> arguments;
    for (const Value input : inputs) {
      const Value seen = withItemShapes(node, body.capture(input), itemShapesOf(node, input));
      const bool isTensor = input.type().container == Container::None;
      arguments.push_back(isTensor ? seen : itemOf(inner, seen, trip));
    }
    return lowerSubgraph(inner, "body", nullptr, arguments, trip);
  };
  return buildSequences(node, lengthOf(inputs[0]), mapItems);
}

Type optionalOf(const Type& item) {
  const bool isTensor = item.container == Container::None;
  return {.element = item.element,
          .container = isTensor ? Container::Optional : Container::OptionalSequence};
}

Value lowerOptional(const Node& node) {
  if (node.has(0)) return asOptional(node, node.input(0));
  return pack(node, node.graph(), optionalOf(typeAttribute(node, "type")), {});
}

// From opset 18, a tensor or a sequence counts as an optional that is present.
Value lowerOptionalHasElement(const Node& node) {
  if (!node.has(0)) return scalar(node.graph(), ElementType::Bool, 0);
  if (!isOptional(node.input(0).type())) return scalar(node.graph(), ElementType::Bool, 1);
  return cast(lengthOf(node.input(0)), ElementType::Bool);
}

Value lowerOptionalGetElement(const Node& node) {
  const Value x = node.input(0);
  return isOptional(x.type()) ? itemOf(node, x, dimValue(node.graph(), 0)) : x;
}

}  // namespace

Value asOptional(const Node& node, Value value) {
  return pack(node, value.graph(), optionalOf(value.type()), {value});
}

Value itemOf(const Node& node, Value container, Value position) {
  if (const std::optional<int64_t> index = packedIndex(container, position))
    return container.producer().operand(*index);
  const ItemShapes shapes = itemShapesOf(node, container);
  ops::Item op = {.type = {.element = container.element()}};
  if (container.type().container == Container::OptionalSequence) {
    op.type.container = Container::Sequence;
  } else if (!shapes.hasOneRank) {
    return itemOfAssumedRank(node, container, position);
  } else {
    op.type.shape = shapeFrom(node, shapes, op.defines);
  }
  return withItemShapes(node, container.graph().add(op, {container, position}), shapes);
}

std::vector<Converter> containerConverters() {
  return {
      {"SequenceEmpty", 11,
       [](const Node& n) {
         return sequenceOf(n, n.graph(), n.elementType("dtype", ElementType::F32));
       }},
      {"SequenceConstruct", 11,
       [](const Node& n) { return sequenceOf(n, n.graph(), n.input(0).element(), n.inputs()); }},
      {"SequenceLength", 11, [](const Node& n) { return lengthOf(n.input(0)); }},
      {"SequenceAt", 11,
       [](const Node& n) { return itemOf(n, n.input(0), asPosition(n.input(1))); }},
      {"SequenceInsert", 11, lowerSequenceInsert},
      {"SequenceErase", 11, lowerSequenceErase},
      {"ConcatFromSequence", 11, lowerConcatFromSequence},
      {"SplitToSequence", 11, lowerSplitToSequence},
      {"SequenceMap", 17, lowerSequenceMap},
      {"Optional", 15, lowerOptional},
      {"OptionalHasElement", 15, lowerOptionalHasElement},
      {"OptionalGetElement", 15, lowerOptionalGetElement},
  };
}

}  // namespace mir::onnx
