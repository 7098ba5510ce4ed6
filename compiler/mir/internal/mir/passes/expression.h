#pragma once

#include <optional>

#include "mir/graph.h"

namespace mir {

/// A node of elementwise arithmetic, whether that is spelled as operations or has been fused into a
/// formula. A rule that matches through it needn't care which.
class Expression {
 public:
  explicit Expression(Value value);
  /// The result of a formula, whose operand i is `operands[i]`. A null one is a leaf with no value.
  Expression(const Formula& formula, std::vector<Value> operands);

  /// Nothing for a leaf.
  std::optional<Function> function() const;
  bool is(Function called) const { return function() == called; }
  Expression argument(size_t index) const;
  ElementType element() const;

  /// The graph's value for it. Null for what lies only within a formula.
  Value value() const { return value_; }
  /// For a literal, or a constant of one element.
  std::optional<double> number() const;
  /// Whether it is a null operand of its formula.
  bool isRawResult() const;

  /// Its value, for which operations are added if it has none.
  Value materialise(Graph& graph) const;

 private:
  struct Region {
    Formula formula;
    std::vector<Value> operands;
  };

  Expression(std::shared_ptr<const Region> region, int index);
  const Instruction& instruction() const { return region_->formula.instructions()[index_]; }

  Value value_;
  std::shared_ptr<const Region> region_;  // Null for a value that isn't elementwise.
  int index_ = 0;
};

}  // namespace mir
