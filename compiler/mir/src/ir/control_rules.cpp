#include "ir/control_rules.h"

#include <algorithm>

#include "mir/graph.h"
#include "mir/ir/op_traits.h"
#include "mir/support/format.h"

namespace mir {
namespace {

using enum ElementType;
using Types = std::vector<Type>;

Types typesOf(const std::vector<NamedValue>& values) {
  Types types;
  for (const NamedValue& named : values) types.push_back(named.value.type());
  return types;
}

[[noreturn]] void failType(std::string_view what, const Type& type, const Type& expected) {
  fail("{} has type {}, but {} is expected", what, type.toString(), expected.toString());
}

void checkSame(std::string_view what, const Type& type, const Type& expected) {
  if (type != expected) failType(what, type, expected);
}

// The extents are compared on each run.
void checkAlike(std::string_view what, const Type& type, const Type& expected) {
  if (type.element != expected.element || type.container != expected.container ||
      type.rank() != expected.rank()) {
    failType(what, type, expected);
  }
}

void checkCount(std::string_view what, size_t count, size_t expected) {
  if (count != expected) fail("{} {} are expected, not {}", expected, what, count);
}

const Graph& graphOf(const Body& body) {
  if (!body) fail("a body is missing");
  return *body;
}

Type stacked(Type slice, const Dim& count) {
  checkArrays({&slice, 1});
  slice.shape.insert(slice.shape.begin(), count);
  return slice;
}

class ControlRules {
 public:
  ControlRules(std::span<const Type> operands, std::vector<Requirement>& requirements)
      : in_(operands), requirements_(requirements) {}

  Types operator()(const ops::Measure& op) const {
    takes(1);
    checkSame("the operand", in_[0], {I64, {}});
    return {{Bool, {0, onlySymbol(op.defines)}}};
  }

  Types operator()(const ops::NonZero& op) const {
    takes(1);
    checkAlike("the operand", in_[0], {Bool, {0}});
    return {{I64, {onlySymbol(op.defines)}}};
  }

  Types operator()(const ops::Unique& op) const {
    takes(1);
    if (in_[0].rank() != 2) fail("a matrix is expected, not {}", in_[0].toString());
    return {{I64, {onlySymbol(op.defines)}}, {I64, {in_[0].shape[0]}}};
  }

  Types operator()(const ops::NonMaxSuppression& op) const {
    takes(5);
    if (in_[0].rank() != 3 || in_[1].rank() != 3 || in_[0].element != F32 || in_[1].element != F32)
      fail("boxes {} and scores {} must be f32 of rank 3", in_[0].toString(), in_[1].toString());
    const Shape expected = {in_[1].shape[0], in_[1].shape[2], 4};
    for (size_t axis = 0; axis < expected.size(); ++axis)
      requireEqual(in_[0].shape[axis], expected[axis], "the boxes must suit the scores");
    checkSame("the most boxes per class", in_[2], {I64, {}});
    checkSame("the overlap limit", in_[3], {F32, {}});
    checkSame("the score limit", in_[4], {F32, {}});
    return {{I64, {onlySymbol(op.defines), 3}}};
  }

  Types operator()(const ops::Pack& op) const {
    if (op.type.container == Container::None) fail("{} is no container", op.type.toString());
    if (op.type.container != Container::Sequence && !in_.empty()) takes(1);
    for (const Type& item : in_) checkItem(op.type, item);
    return {op.type};
  }

  Types operator()(const ops::Splice& /*op*/) const {
    if (in_.size() != 2) takes(3);
    checkSequence(in_[0]);
    checkSame("the position", in_[1], {I64, {}});
    if (in_.size() == 3) checkItem(in_[0], in_[2]);
    return {in_[0]};
  }

  Types operator()(const ops::Length& /*op*/) const {
    takes(1);
    if (in_[0].container == Container::None) fail("{} is no container", in_[0].toString());
    return {{I64, {}}};
  }

  Types operator()(const ops::Item& op) const {
    takes(2);
    checkItem(in_[0], op.type);
    checkSame("the position", in_[1], {I64, {}});
    return {op.type};
  }

  Types operator()(const ops::Join& op) const {
    takes(1);
    checkSequence(in_[0]);
    if (op.axis < 0 || op.axis >= std::ssize(op.shape))
      fail("{} has no axis {}", toString(op.shape), op.axis);
    return {{in_[0].element, op.shape}};
  }

  Types operator()(const ops::Scan& op) const {
    const Types inputs = typesOf(graphOf(op.body).inputs());
    Types results = typesOf(op.body->outputs());
    takes(inputs.size());
    checkArrays(in_);
    if (op.states < 0 || op.states > std::ssize(results) || op.scanned < 1 ||
        op.scanned > std::ssize(in_) - op.states || results.empty()) {
      fail("the body doesn't suit {} states and {} scanned operands", op.states, op.scanned);
    }
    for (const Operation* operation : op.body->operations()) {
      if (isDynamic(operation->op())) fail("a Scan's body can't hold {}", nameOf(operation->op()));
    }
    const Dim trips = in_[op.states].rank() > 0 ? in_[op.states].shape[0] : 0;
    for (int64_t i = 0; i < std::ssize(in_); ++i) {
      const bool isScanned = i >= op.states && i < op.states + op.scanned;
      const Dim length = in_[i].rank() > 0 ? in_[i].shape[0] : 0;
      checkSame("an operand", in_[i], isScanned ? stacked(inputs[i], length) : inputs[i]);
      if (isScanned) requireEqual(length, trips, "the scanned inputs must be equally long");
    }
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      if (i < op.states) checkSame("a next state", results[i], in_[i]);
      if (i >= op.states) results[i] = stacked(results[i], trips);
    }
    return results;
  }

  Types operator()(const ops::If& op) const {
    takes(1 + graphOf(op.yes).inputs().size() + graphOf(op.no).inputs().size());
    checkSame("the condition", in_[0], {Bool, {}});
    size_t next = 1;
    for (const Body& branch : {op.yes, op.no}) {
      for (const Type& input : typesOf(branch->inputs()))
        checkSame("an operand", in_[next++], input);
      const Types outputs = typesOf(branch->outputs());
      checkCount("outputs of each branch", outputs.size(), op.results.size());
      for (size_t i = 0; i < outputs.size(); ++i)
        checkAlike("a branch's output", outputs[i], op.results[i]);
    }
    return op.results;
  }

  Types operator()(const ops::Loop& op) const {
    const Types inputs = typesOf(graphOf(op.body).inputs());
    const Types outputs = typesOf(op.body->outputs());
    takes(inputs.size() + 1);
    checkCount("outputs of the body", outputs.size(), op.results.size() + 1);
    if (op.states < 0 || op.states >= std::ssize(inputs) || op.states >= std::ssize(outputs))
      fail("the body doesn't suit {} states", op.states);
    checkSame("the most trips", in_[0], {I64, {}});
    checkSame("the body's trip", inputs[0], {I64, {}});
    checkSame("the condition", in_[1], {Bool, {}});
    checkSame("the body's condition", outputs[0], {Bool, {}});
    for (size_t i = 1; i < inputs.size(); ++i) checkAlike("an operand", in_[i + 1], inputs[i]);
    for (int64_t i = 1; i < std::ssize(outputs); ++i) {
      if (i <= op.states) checkAlike("a next state", outputs[i], inputs[i]);
      checkAlike("a result", op.results[i - 1],
                 i <= op.states ? outputs[i] : stacked(outputs[i], 0));
    }
    return op.results;
  }

  // The other ops' rules are in type_rules.cpp.
  Types operator()(const auto& op) const { fail("{} is not a control op", op.kName); }

 private:
  void takes(size_t count) const { checkCount("operands", in_.size(), count); }

  void requireEqual(const Dim& a, const Dim& b, const char* what) const {
    if (a != b) requirements_.push_back({a, Requirement::Relation::Equal, b, what});
  }

  static const Dim& onlySymbol(const Shape& defines) {
    checkCount("defined symbols", defines.size(), 1);
    return defines[0];
  }

  static void checkSequence(const Type& type) {
    if (type.container != Container::Sequence)
      fail("a sequence is expected, not {}", type.toString());
  }

  static void checkItem(const Type& holder, const Type& item) {
    const Container inner =
        holder.container == Container::OptionalSequence ? Container::Sequence : Container::None;
    if (holder.container == Container::None || item.element != holder.element ||
        item.container != inner) {
      fail("{} can't hold {}", holder.toString(), item.toString());
    }
  }

  std::span<const Type> in_;
  std::vector<Requirement>& requirements_;
};

}  // namespace

void checkArrays(std::span<const Type> types) {
  for (const Type& type : types) {
    if (type.container != Container::None) fail("a tensor is expected, not {}", type.toString());
  }
}

std::vector<Type> inferControlTypes(const Op& op, std::span<const Type> operands,
                                    std::vector<Requirement>& requirements) {
  Types results = std::visit(ControlRules(operands, requirements), op);
  if (results.empty()) fail("{} needs a result", nameOf(op));
  for (const Dim& symbol : definitionsOf(op)) {
    const auto hasIt = [&](const Type& type) {
      return std::count(type.shape.begin(), type.shape.end(), symbol) > 0;
    };
    if (!symbol.symbolName() || std::none_of(results.begin(), results.end(), hasIt))
      fail("{} can't be defined, because it is not a symbol in a result's shape",
           symbol.toString());
  }
  return results;
}

}  // namespace mir
