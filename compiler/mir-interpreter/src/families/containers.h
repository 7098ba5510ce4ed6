#pragma once

// Ops on sequences and optionals.

#include "evaluation.h"
#include "families/indexing.h"
#include "mir/ir/sequences.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir::reference {

// An insertion may also be just past the end.
inline int64_t positionIn(Operands operands, bool inserts) {
  const int64_t length = std::ssize(operands[0].items());
  const int64_t position = operands[1].at(0).integer();
  if (length == 0 && operands[0].container() != Container::Sequence) fail("the optional is empty");
  if (position < -length || position > length || (position == length && !inserts))
    fail("position {} is out of range for a sequence of length {}", position, length);
  return position < 0 ? position + length : position;
}

inline Tensor compute(const ops::Pack& op, const Call& call) {
  return Tensor::holding(op.type.container, op.type.element, {call.in.begin(), call.in.end()});
}

inline Tensor compute(const ops::Length& /*op*/, const Call& call) {
  const int64_t length = std::ssize(call.in[0].items());
  return Tensor::ofIntegers(ElementType::I64, {}, {&length, 1});
}

inline Tensor compute(const ops::Splice& /*op*/, const Call& call) {
  const Operands operands = call.in;
  const bool inserts = operands.size() == 3;
  const int64_t position = positionIn(operands, inserts);
  return inserts ? withItemInserted(operands[0], position, operands[2])
                 : withItemErased(operands[0], position);
}

inline Tensor compute(const ops::Item& /*op*/, const Call& call) {
  return call.in[0].items()[positionIn(call.in, /*inserts=*/false)];
}

inline Tensor compute(const ops::Join& op, const Call& call) {
  const Tensor& sequence = call.in[0];
  if (sequence.items().empty()) fail("the sequence is empty");
  std::vector<Tensor> parts;
  std::vector<Type> types;
  for (const Tensor& part : sequence.items()) {
    Extents shape = part.shape();
    if (op.stacks && op.axis <= std::ssize(shape)) shape.insert(shape.begin() + op.axis, 1);
    parts.push_back(part.reshaped(shape));
    types.push_back(parts.back().type());
  }
  const ops::Concat joining = {op.axis};
  std::vector<Requirement> none;
  const Type joined = inferTypes(joining, types, none)[0];
  return compute(joining, {parts, evaluate(joined.shape, {})});
}

}  // namespace mir::reference
