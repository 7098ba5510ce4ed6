#pragma once

#include <span>
#include <vector>

#include "mir/error.h"
#include "mir/graph.h"

namespace mir {

/// The axes of a graph's inputs that have one symbol. Exporters often use one name, such as
/// "batch", for sizes that needn't be equal.
class SharedDimensions {
 public:
  SharedDimensions() = default;
  explicit SharedDimensions(const Graph& graph);

  bool empty() const { return pairs_.empty(); }
  /// Whether the inputs have two sizes for one symbol.
  bool clashIn(std::span<const Tensor> inputs) const;

 private:
  struct Axis {
    size_t input;
    size_t axis;
  };
  std::vector<std::pair<Axis, Axis>> pairs_;
};

/// Throws the graph's own error for inputs that clash, followed by `cause`: why the model can't
/// take them as two sizes either.
[[noreturn]] void failClash(const Graph& graph, std::span<const Tensor> inputs,
                            const std::string& modelName, const Error& cause);

}  // namespace mir
