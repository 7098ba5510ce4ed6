#include "mir/ir/op_traits.h"
#include "mir/support/format.h"
#include "operations.h"

namespace mir::reference {
namespace {

// An insertion may also be just past the end.
int64_t positionIn(Operands operands, bool inserts) {
  const int64_t length = std::ssize(operands[0].items());
  const int64_t position = operands[1].at(0).integer();
  if (length == 0 && operands[0].container() != Container::Sequence) fail("the optional is empty");
  if (position < -length || position > length || (position == length && !inserts))
    fail("position {} is out of range for a sequence of length {}", position, length);
  return position < 0 ? position + length : position;
}

}  // namespace

Tensor splice(Operands operands) {
  const bool inserts = operands.size() == 3;
  std::vector<Tensor> items(operands[0].items().begin(), operands[0].items().end());
  const auto place = items.begin() + positionIn(operands, inserts);
  inserts ? items.insert(place, operands[2]) : items.erase(place);
  return Tensor::holding(Container::Sequence, operands[0].element(), std::move(items));
}

Tensor item(Operands operands) { return operands[0].items()[positionIn(operands, false)]; }

Tensor join(const ops::Join& op, const Tensor& sequence) {
  if (sequence.items().empty()) fail("the sequence is empty");
  std::vector<Tensor> parts;
  std::vector<Type> types;
  for (const Tensor& part : sequence.items()) {
    Extents shape = part.shape();
    if (op.stacks && op.axis <= std::ssize(shape)) shape.insert(shape.begin() + op.axis, 1);
    types.push_back(parts.emplace_back(part.reshaped(shape)).type());
  }
  const ops::Concat joining = {op.axis};
  std::vector<Requirement> none;
  return concat(joining, parts, evaluate(inferTypes(joining, types, none)[0].shape, {}));
}

}  // namespace mir::reference
