#pragma once

// Ops that the runtime runs itself. The arithmetic of a body is that of its own operations.

#include "ops/facts.h"

namespace mir {

struct RunsBodies : MovesElements {
  using Types = std::vector<Type>;

  static Types typesOf(const std::vector<NamedValue>& values) {
    Types types;
    for (const NamedValue& named : values) types.push_back(named.value.type());
    return types;
  }

  static const Graph& graphOf(const Body& body) {
    if (!body) fail("a body is missing");
    return *body;
  }

  static Type stacked(Type slice, const Dim& count) {
    checkArrays({&slice, 1});
    slice.shape.insert(slice.shape.begin(), count);
    return slice;
  }
};

template <>
struct Facts<ops::Measure> : MovesElements {
  static constexpr OpKind kKind = OpKind::Control;

  static Type type(const ops::Measure& op, TypeChecker& checker) {
    checkSameType("the operand", checker.takeOne(), {ElementType::I64, {}});
    return {ElementType::Bool, {0, onlySymbolOf(op.defines)}};
  }
};

template <>
struct Facts<ops::Scan> : RunsBodies {
  static constexpr OpKind kKind = OpKind::Recurrent;

  static Types type(const ops::Scan& op, TypeChecker& checker) {
    const Types inputs = typesOf(graphOf(op.body).inputs());
    Types results = typesOf(op.body->outputs());
    const std::span<const Type> in = checker.take(inputs.size());
    checkArrays(in);
    if (op.states < 0 || op.states > std::ssize(results) || op.scanned < 1 ||
        op.scanned > std::ssize(in) - op.states || results.empty()) {
      fail("the body doesn't suit {} states and {} scanned operands", op.states, op.scanned);
    }
    for (const Operation* operation : op.body->operations()) {
      if (isDynamic(operation->op())) fail("a Scan's body can't hold {}", nameOf(operation->op()));
    }

    const auto lengthOf = [](const Type& type) { return type.rank() > 0 ? type.shape[0] : 0; };
    const Dim trips = lengthOf(in[op.states]);
    for (int64_t i = 0; i < std::ssize(in); ++i) {
      const bool isScanned = i >= op.states && i < op.states + op.scanned;
      if (!isScanned) {
        checkSameType("an operand", in[i], inputs[i]);
        continue;
      }
      checkSameType("an operand", in[i], stacked(inputs[i], lengthOf(in[i])));
      checker.unify(lengthOf(in[i]), trips,
                    [] { return "the scanned inputs must be equally long"; });
    }
    for (int64_t i = 0; i < op.states; ++i) checkSameType("a next state", results[i], in[i]);
    for (int64_t i = op.states; i < std::ssize(results); ++i)
      results[i] = stacked(results[i], trips);
    return results;
  }
};

template <>
struct Facts<ops::If> : RunsBodies {
  static constexpr OpKind kKind = OpKind::Control;

  static Types type(const ops::If& op, TypeChecker& checker) {
    const size_t yesInputs = graphOf(op.yes).inputs().size();
    const size_t noInputs = graphOf(op.no).inputs().size();
    const std::span<const Type> in = checker.take(1 + yesInputs + noInputs);
    checkSameType("the condition", in[0], {ElementType::Bool, {}});
    checkBranch(*op.yes, in.subspan(1, yesInputs), op.results);
    checkBranch(*op.no, in.last(noInputs), op.results);
    return op.results;
  }

 private:
  static void checkBranch(const Graph& branch, std::span<const Type> operands,
                          const Types& results) {
    const Types inputs = typesOf(branch.inputs());
    for (size_t i = 0; i < inputs.size(); ++i) checkSameType("an operand", operands[i], inputs[i]);
    const Types outputs = typesOf(branch.outputs());
    checkCount("outputs of each branch", outputs.size(), results.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      checkSameButForExtents("a branch's output", outputs[i], results[i]);
  }
};

template <>
struct Facts<ops::Loop> : RunsBodies {
  static constexpr OpKind kKind = OpKind::Control;

  static Types type(const ops::Loop& op, TypeChecker& checker) {
    using enum ElementType;
    const Types inputs = typesOf(graphOf(op.body).inputs());
    const Types outputs = typesOf(op.body->outputs());
    const std::span<const Type> in = checker.take(inputs.size() + 1);
    checkCount("outputs of the body", outputs.size(), op.results.size() + 1);
    if (op.states < 0 || op.states >= std::ssize(inputs) || op.states >= std::ssize(outputs))
      fail("the body doesn't suit {} states", op.states);
    checkSameType("the most trips", in[0], {I64, {}});
    checkSameType("the body's trip", inputs[0], {I64, {}});
    checkSameType("the condition", in[1], {Bool, {}});
    checkSameType("the body's condition", outputs[0], {Bool, {}});
    for (size_t i = 1; i < inputs.size(); ++i)
      checkSameButForExtents("an operand", in[i + 1], inputs[i]);
    for (int64_t i = 1; i < std::ssize(outputs); ++i) {
      const bool isState = i <= op.states;
      if (isState) checkSameButForExtents("a next state", outputs[i], inputs[i]);
      const Type result = isState ? outputs[i] : stacked(outputs[i], 0);
      checkSameButForExtents("a result", op.results[i - 1], result);
    }
    return op.results;
  }
};

}  // namespace mir
