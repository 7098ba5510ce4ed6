// The ops that take or give positions.

#include "export/operations/operations.h"

namespace mir::onnx::exporting {
namespace {

using enum ElementType;

// Several indices become one, into their axes merged.
Name gather(Emitter& out, const Name& data, const Shape& shape, int64_t axis,
            std::span<const Value> indices) {
  const int64_t count = std::ssize(indices);
  Name flat;
  for (int64_t k = 0; k < count; ++k) {
    Name index = out.cast(out[indices[k]], indices[k].element(), I64);
    if (count > 1) {
      const Name extent = out.extent(shape[axis + k]);
      const Name isNegative = out.node("Less", {index, out.extent(0)});
      index = out.node("Where", {isNegative, out.node("Add", {index, extent}), index});
      if (k > 0) index = out.node("Add", {out.node("Mul", {flat, extent}), index});
    }
    flat = index;
  }
  Shape merged = shape;
  merged[axis] = product(std::span(shape).subspan(axis, count));
  merged.erase(merged.begin() + axis + 1, merged.begin() + axis + count);
  return out.node("Gather", {out.reshape(data, shape, merged), flat}, {{"axis", axis}});
}

}  // namespace

Name emit(Emitter& out, const ops::Gather& op, const Operation& operation) {
  const Value data = operation.operand(0);
  return gather(out, out[data], data.shape(), op.axis, std::span(operation.operands()).subspan(1));
}

// Gathering from the elements' own numbers says where each update goes.
Name emit(Emitter& out, const ops::Scatter& op, const Operation& operation) {
  using enum ops::Reduction;
  const std::map<ops::Reduction, std::string> reductions = {
      {Sum, "add"}, {Product, "mul"}, {Min, "min"}, {Max, "max"}};
  const auto flattened = [&](const Name& x) {
    return out.node("Reshape", {x, out.integers({-1})});
  };
  const Shape& shape = operation.operand(0).shape();
  const Dim size = product(shape);
  const Name numbers = out.node("Range", {out.extent(0), out.extent(size), out.extent(1)});
  const Name places = gather(out, out.reshape(numbers, {size}, shape), shape, op.axis,
                             std::span(operation.operands()).subspan(2));
  const Name result = out.node("ScatterElements",
                               {flattened(out[operation.operand(0)]), flattened(places),
                                flattened(out[operation.operand(1)])},
                               {{"reduction", op.reduces ? reductions.at(op.kind) : "none"}});
  return out.reshape(result, {size}, shape);
}

// Each position is picked from the past, the fresh ones and one of zeros, laid end to end.
Name emit(Emitter& out, const ops::UpdateCache& op, const Operation& operation) {
  const Value past = operation.operand(0);
  const Value fresh = operation.operand(1);
  const Value starts = operation.operand(2);
  const Name both = out.node("Concat", {out[past], out[fresh]}, {{"axis", 2}});
  const Name padded = out.node("Pad", {both, out.integers({0, 0, 0, 0, 0, 0, 1, 0})});
  const Name pastLength = out.extent(past.extent(2));
  const Name zeros = out.extent(past.extent(2) + fresh.extent(2));

  const Name range = out.node("Range", {out.extent(0), out.extent(op.extent), out.extent(1)});
  const Name slots = out.reshape(range, {op.extent}, {op.extent, 1});
  const Name start = out.reshape(out[starts], starts.shape(), {starts.extent(0), 1, 1, 1});
  const Name ofPast = out.node("Where", {out.node("Less", {slots, pastLength}), slots, zeros});
  const Name shifted = out.node("Add", {out.node("Sub", {slots, start}), pastLength});
  const Name ofFresh = out.node("Min", {shifted, zeros});
  const Name source = out.node("Where", {out.node("Less", {slots, start}), ofPast, ofFresh});
  const Name sources = out.node("Expand", {source, out.extents(operation.result().shape())});
  return out.node("GatherElements", {padded, sources}, {{"axis", 2}});
}

Name emit(Emitter& out, const ops::TopK& op, const Operation& operation) {
  const std::vector<Name> valuesAndIndices =
      out.node("TopK", {out[operation.operand(0)], out.extents({&op.count, 1})},
               {{"largest", op.largest ? 1 : 0}}, /*outputCount=*/2);
  return valuesAndIndices[1];
}

Name emit(Emitter& out, const ops::Measure& /*op*/, const Operation& operation) {
  const Name shape = out.node("Mul", {out[operation.operand(0)], out.integers({0, 1})});
  return out.node("Expand", {out.number(0, Bool), shape});
}

Name emit(Emitter& out, const ops::NonZero& /*op*/, const Operation& operation) {
  return out.node("Squeeze", {out.node("NonZero", {out[operation.operand(0)]}), out.integers({0})});
}

std::vector<Name> emit(Emitter& out, const ops::Unique& /*op*/, const Operation& operation) {
  const std::vector<Name> results =
      out.node("Unique", {out[operation.operand(0)]}, {{"axis", 0}}, /*outputCount=*/3);
  return {results[1], results[2]};
}

Name emit(Emitter& out, const ops::NonMaxSuppression& /*op*/, const Operation& operation) {
  return out.node("NonMaxSuppression", out.namesOf(operation.operands()));
}

}  // namespace mir::onnx::exporting
