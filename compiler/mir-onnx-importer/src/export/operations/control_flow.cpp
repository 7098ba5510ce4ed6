// Containers and control flow.

#include <algorithm>

#include "export/operations/operations.h"

namespace mir::onnx::exporting {
namespace {

bool isSequence(Value value) { return value.type().container == Container::Sequence; }

// The operands from `first` on as a body's inputs, of which the first `passed` aren't captured.
std::vector<Name> capturesOf(Emitter& out, const Operation& operation, size_t first,
                             size_t passed) {
  std::vector<Name> names = out.namesOf(std::span(operation.operands()).subspan(first + passed));
  names.insert(names.begin(), passed, Name());
  return names;
}

}  // namespace

Name emit(Emitter& out, const ops::Pack& op, const Operation& operation) {
  const std::vector<Name> items = out.namesOf(operation.operands());
  if (op.type.container == Container::Sequence) {
    return items.empty() ? out.node("SequenceEmpty", {}, {{"dtype", exportedType(op.type.element)}})
                         : out.node("SequenceConstruct", items);
  }
  if (!items.empty()) return out.node("Optional", items);
  const bool holdsSequence = op.type.container == Container::OptionalSequence;
  const Type item = {op.type.element, {}, holdsSequence ? Container::Sequence : Container::None};
  return out.node("Optional", {}, {{"type", item}});
}

Name emit(Emitter& out, const ops::Splice& /*op*/, const Operation& operation) {
  const std::vector<Name> in = out.namesOf(operation.operands());
  return in.size() == 2 ? out.node("SequenceErase", in)
                        : out.node("SequenceInsert", {in[0], in[2], in[1]});
}

Name emit(Emitter& out, const ops::Length& /*op*/, const Operation& operation) {
  const Value held = operation.operand(0);
  if (isSequence(held)) return out.node("SequenceLength", {out[held]});
  return out.cast(out.node("OptionalHasElement", {out[held]}), ElementType::Bool, ElementType::I64);
}

Name emit(Emitter& out, const ops::Item& /*op*/, const Operation& operation) {
  const Value held = operation.operand(0);
  return isSequence(held) ? out.node("SequenceAt", out.namesOf(operation.operands()))
                          : out.node("OptionalGetElement", {out[held]});
}

Name emit(Emitter& out, const ops::Join& op, const Operation& operation) {
  return out.node("ConcatFromSequence", {out[operation.operand(0)]},
                  {{"axis", op.axis}, {"new_axis", op.stacks ? 1 : 0}});
}

std::vector<Name> emit(Emitter& out, const ops::Scan& op, const Operation& operation) {
  const size_t passed = op.states + op.scanned;
  const proto::GraphProto body =
      out.emitBody(*op.body, capturesOf(out, operation, /*first=*/0, passed));
  return out.node("Scan", out.namesOf(std::span(operation.operands()).first(passed)),
                  {{"body", body}, {"num_scan_inputs", op.scanned}}, operation.resultCount());
}

std::vector<Name> emit(Emitter& out, const ops::If& op, const Operation& operation) {
  const std::vector<Name> in = out.namesOf(operation.operands());
  const auto split = in.begin() + 1 + std::ssize(op.yes->inputs());
  return out.node("If", {in[0]},
                  {{"then_branch", out.emitBody(*op.yes, {in.begin() + 1, split})},
                   {"else_branch", out.emitBody(*op.no, {split, in.end()})}},
                  operation.resultCount());
}

std::vector<Name> emit(Emitter& out, const ops::Loop& op, const Operation& operation) {
  proto::GraphProto body =
      out.emitBody(*op.body, capturesOf(out, operation, /*first=*/1, /*passed=*/1 + op.states));
  // ONNX's body takes the condition too, as its second input.
  proto::ValueInfoProto& condition = *body.add_input();
  condition.set_name(out.unique(body.name() + "/condition"));
  describeType(*condition.mutable_type(), {ElementType::Bool, {}});
  auto& inputs = *body.mutable_input();
  std::rotate(inputs.pointer_begin() + 1, inputs.pointer_end() - 1, inputs.pointer_end());
  return out.node("Loop", out.namesOf(std::span(operation.operands()).first(2 + op.states)),
                  {{"body", body}}, operation.resultCount());
}

}  // namespace mir::onnx::exporting
