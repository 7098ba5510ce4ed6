#pragma once

#include <deque>
#include <functional>

#include "generator/elements.h"
#include "generator/random.h"
#include "generator/scope.h"
#include "generator/symbols.h"
#include "mir/error.h"

namespace mir::test {

/// What one graph is made of.
struct Recipe {
  int64_t largest = 0;  ///< The usual limit of an extent.
  ElementType element = ElementType::F32;
  bool oddFloats = false;
  bool controlFlow = false;
  bool dataExtents = false;
  bool manyEmpty = false;
  bool extremeIntegers = false;

  bool isPlain() const { return !controlFlow && !dataExtents && !manyEmpty && !extremeIntegers; }
};

/// A motif that doesn't suit its operand throws, and what it added is dropped.
inline void need(bool condition) {
  if (!condition) throw Error("unsuitable");
}

/// A body, and the values that its op must pass after the parameters.
struct Closure {
  Body body;
  std::vector<Value> captured;

  const Type& outputType(size_t index) const { return body->outputs()[index].value.type(); }
};

/// What motifs draw on: numbers, shapes and operands for the graph or body that is being made.
class Generator : public Random {
 public:
  explicit Generator(uint64_t seed);

  const Recipe& recipe() const { return recipe_; }
  const Symbols& symbols() const { return symbols_; }
  Scope& scope() { return scopes_.back(); }
  Graph& graph() { return scope().graph(); }

  /// Adds the motif's result to the pool, unless it throws, costs too much or could fail in a run.
  void attempt(const std::function<Value()>& motif);
  /// Calls `build` in a new scope. It returns the body's outputs.
  Closure body(const std::function<std::vector<Value>()>& build);
  /// A new symbol of at most `bound`, for the next operation or parameter to define.
  Dim define(const Dim& bound);
  /// Whether every symbol of the extent may be used in this scope.
  bool isInScope(const Dim& extent);
  bool isAffordable(const Shape& shape, int64_t factor = 1) const;

  // Shapes

  int64_t number();
  /// If it is a symbol, the caller must give it to an operand.
  Dim extent();
  /// An extent that the graph is sure to know.
  Dim knownExtent();
  Shape randomShape(int64_t rank);
  /// One that broadcasts to `shape`, or now and then beyond it.
  Shape broadcastable(Shape shape);
  Axes permutation(int64_t rank);
  int64_t axisOf(Value x);

  // Operands

  Value input(const Shape& shape, ElementType element);
  /// A constant, if the shape allows one.
  Value weight(const Shape& shape, ElementType element);
  /// A value that is there already, or a new one, perhaps behind a view.
  Value operand(Shape shape, ElementType element);
  /// An operand that broadcasts against x.
  Value partner(Value x);
  /// An operand that rounding can't change, for a condition or a count.
  Value exactOperand(const Shape& shape, ElementType element);

 private:
  static constexpr int64_t kWeightsFactor = 5;

  void chooseTraits();
  void check(const Operation& operation) const;
  Value weightOrInput(const Shape& shape, ElementType element);

  Recipe recipe_;
  Symbols symbols_;
  std::deque<Scope> scopes_;
};

}  // namespace mir::test
