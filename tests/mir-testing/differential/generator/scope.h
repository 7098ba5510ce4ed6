#pragma once

#include <set>
#include <vector>

#include "mir/graph.h"

namespace mir::test {

/// The main graph or a body, while it is being made.
class Scope {
 public:
  /// Without an outer scope, it is the main graph.
  explicit Scope(Scope* outer = nullptr);

  Graph& graph() { return graph_; }
  int depth() const { return outer_ != nullptr ? outer_->depth() + 1 : 0; }

  /// A new input of the main graph, as a value of this one.
  Value addModelInput(const Type& type);
  /// An input that a body's op supplies. All come before the first capture.
  Value addParameter(const Type& type);
  /// The same for the trip of a Loop.
  Value addTrip();
  /// Null outside a Loop.
  Value trip();
  /// A value of this scope or of one around it, as a value of this one.
  Value capture(Value value);
  /// The outer scope's values that the body takes after its parameters.
  const std::vector<Value>& captured() const { return captured_; }

  /// Whether every backend gives the value the same bits, so that a shape may depend on it.
  bool isExact(Value value) const;

  /// Leaves the operations from this id on out of the finished graph, except for inputs.
  void dropSince(size_t id);
  /// The operations that have not been dropped, oldest first.
  std::vector<Operation*> operations() const;
  /// A graph of the inputs, the operations that define symbols, and what the outputs need.
  Graph finish(const std::vector<Value>& outputs) const;

  /// The motifs' results so far, for later ones to work on.
  std::vector<Value> pool;
  /// The symbols from data that may be used here.
  std::vector<Dim> dataSymbols;

 private:
  Scope* outer_;
  Graph graph_;
  Value trip_;
  std::vector<Value> captured_;
  std::vector<Value> exactInputs_;
  std::set<size_t> dropped_;
};

}  // namespace mir::test
