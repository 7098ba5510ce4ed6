#pragma once

#include <string_view>

#include "mir/compare.h"
#include "values.h"

/// How far a correct backend may lie from the interpreter. The answer is found by experiment: the
/// interpreter runs again with each result disturbed by as much as a sound algorithm's rounding
/// could, and whatever the computation makes of that, cancellation and thresholds included, is
/// what it makes of rounding.
namespace mir::checking {

struct Noise {
  /// The error of a sum or a function, as a multiple of a plain loop's worst.
  double slack = 8;
  /// The relative error to which the operands of products are rounded first.
  double operandError = 0;
};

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
  std::span<const double> of(size_t output) const { return distances_[output]; }

 private:
  const Graph& graph_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> exact_;
  Noise noise_;
  uint64_t runs_ = 0;
  std::vector<std::vector<double>> distances_;
};

/// The first of the graph's outputs in which `got` differs from the interpreter's by more than
/// rounding explains; nothing if there is none.
std::optional<Comparison> findDivergence(const Graph& graph, std::span<const Tensor> inputs,
                                         std::span<const Tensor> got, Noise noise = {});

/// The elements as numbers, a container's items in a row.
std::vector<double> realsOf(const Tensor& tensor);

}  // namespace mir::checking
