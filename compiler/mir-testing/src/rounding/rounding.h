#pragma once

#include <string_view>

#include "mir/compare.h"
#include "rounding/noisy_interpreter.h"

/// How far a correct backend may lie from the interpreter. The answer is found by experiment: the
/// interpreter runs again with each result perturbed by as much as a sound algorithm's rounding
/// could, and whatever the computation makes of that, cancellation and thresholds included, is
/// what it makes of rounding.
namespace mir::checking {

/// For a precision as BackendOptions names it.
double operandErrorOf(std::string_view precision);

/// What is allowed, as a multiple of the most that the noise was seen to do.
inline constexpr double kMargin = 4;

/// For each output, the furthest that noisy runs have moved each element, a container's items in a
/// row. An element that became or ceased to be finite has moved infinitely far.
class Spread {
 public:
  /// All three must outlive it. `exact` is what the interpreter gives.
  Spread(const Graph& graph, std::span<const Tensor> inputs, std::span<const Tensor> exact,
         Noise noise);

  void addRun();
  int runs() const { return runs_; }
  std::span<const double> of(size_t output) const { return distances_[output]; }

 private:
  const Graph& graph_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> exact_;
  Noise noise_;
  int runs_ = 0;
  std::vector<std::vector<double>> distances_;
};

struct Judgement {
  /// The first output that differs from the interpreter's by more than rounding explains.
  std::optional<Comparison> divergence = {};
  /// Otherwise: of how many elements nothing can be said, because rounding alone can make them NaN
  /// or infinite, and out of how many. Both are 0 if every bit is the interpreter's.
  int64_t unchecked = 0;
  int64_t elements = 0;

  bool checkedNothing() const { return unchecked > 0 && unchecked == elements; }
};

/// Holds `got` against what the interpreter gives for the graph or, failing that, for the graph
/// with float32 between its float16 operations.
Judgement judge(const Graph& graph, std::span<const Tensor> inputs, std::span<const Tensor> got,
                Noise noise = {});

/// The elements as numbers, a container's items in a row.
std::vector<double> realsOf(const Tensor& tensor);

}  // namespace mir::checking
