#pragma once

#include "values.h"

namespace mir::checking {

/// A graph, and inputs to run it on.
struct Example {
  Graph graph;
  Tensors inputs;
};

/// How `extract` differs from a plain copy.
struct Extraction {
  /// These become inputs, as do the graph's own and its random numbers. Constants never do.
  ValueTest isCut = [](Value) { return false; };
  /// Replaces each symbol by its value, and so cuts the operations that define symbols.
  bool fixesSizes = true;
  /// Spells each formula and Attention out.
  bool unfuses = false;
  /// An operation to leave out, and the operand that stands in for its result.
  const Operation* bypassed = nullptr;
  size_t standIn = 0;
};

/// The part of a graph that computes `outputs`, with the inputs that it had in the run that
/// `values` holds. Throws if it needs a symbol that none of its inputs has.
Example extract(std::span<const Value> outputs, Values& values, const Extraction& how);

using ExampleCost = std::function<std::optional<size_t>(const Example&)>;

/// The smallest example, by `costOf`, that removing operations and halving sizes leads to.
/// `costOf` gives nothing, or throws, for an example that has lost what was of interest.
Example shrink(Example example, const ExampleCost& costOf);

}  // namespace mir::checking
