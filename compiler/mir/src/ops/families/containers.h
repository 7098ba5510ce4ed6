#pragma once

// Ops on sequences and optionals.

#include "ops/facts.h"

namespace mir {

struct HandlesContainers : MovesElements {
  static constexpr OpKind kKind = OpKind::Dynamic;

  static void checkContainer(const Type& type) {
    if (type.container == Container::None) fail("{} is no container", type.toString());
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

  static void checkPosition(const Type& type) {
    checkSameType("the position", type, {ElementType::I64, {}});
  }
};

template <>
struct Facts<ops::Pack> : HandlesContainers {
  static Type type(const ops::Pack& op, TypeChecker& checker) {
    checkContainer(op.type);
    const bool isOptional = op.type.container != Container::Sequence;
    if (isOptional && !checker.operands().empty()) checker.take(1);
    for (const Type& item : checker.operands()) checkItem(op.type, item);
    return op.type;
  }
};

template <>
struct Facts<ops::Splice> : HandlesContainers {
  static Type type(const ops::Splice& /*op*/, TypeChecker& checker) {
    const bool inserts = checker.operands().size() != 2;
    const std::span<const Type> in = checker.take(inserts ? 3 : 2);
    checkSequence(in[0]);
    checkPosition(in[1]);
    if (inserts) checkItem(in[0], in[2]);
    return in[0];
  }
};

template <>
struct Facts<ops::Length> : HandlesContainers {
  static Type type(const ops::Length& /*op*/, TypeChecker& checker) {
    checkContainer(checker.takeOne());
    return {ElementType::I64, {}};
  }
};

template <>
struct Facts<ops::Item> : HandlesContainers {
  static Type type(const ops::Item& op, TypeChecker& checker) {
    const std::span<const Type> in = checker.take(2);
    checkItem(in[0], op.type);
    checkPosition(in[1]);
    return op.type;
  }
};

template <>
struct Facts<ops::Join> : HandlesContainers {
  static Type type(const ops::Join& op, TypeChecker& checker) {
    const Type& sequence = checker.takeOne();
    checkSequence(sequence);
    if (op.axis < 0 || op.axis >= std::ssize(op.shape))
      fail("{} has no axis {}", toString(op.shape), op.axis);
    return {sequence.element, op.shape};
  }
};

}  // namespace mir
