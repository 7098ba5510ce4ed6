#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "mir/graph.h"

namespace mir::checking {

using Tensors = std::vector<Tensor>;
using ValueTest = std::function<bool(Value)>;

/// The operations that `roots` need, each after its operands, without going past a value that
/// `isCut`.
std::vector<const Operation*> coneOf(std::span<const Value> roots, const ValueTest& isCut);

/// What the values of one graph hold in one run. The graph may be rewritten meanwhile.
class Values {
 public:
  Bindings bindings;

  bool knows(Value value) const;
  void set(Value value, Tensor tensor);
  /// Interprets whatever lies between the value and those that are known.
  Tensor of(Value value);
  Tensors of(std::span<const Value> values);
  /// Frees the values of operations that have been erased.
  void prune(const Graph& graph);

 private:
  void bindNewSymbols(const Graph& graph);
  Tensor compute(Value value);

  std::map<std::pair<size_t, size_t>, Tensor> known_;  // By operation id and result.
};

/// Every value of one run of the interpreter, by graph. A body has those of its first trip.
using Recording = std::unordered_map<const Graph*, Values>;
Recording record(const Graph& graph, std::span<const Tensor> inputs);

std::vector<Value> valuesOf(const std::vector<NamedValue>& named);
std::vector<Value> resultsOf(const Operation& operation);

/// Whether the graph or one of its bodies gives other results on each run.
bool isRandom(const Graph& graph);

}  // namespace mir::checking
