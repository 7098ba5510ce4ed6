#pragma once

#include <map>

#include "mir/verifier.h"
#include "random_case.h"

namespace mir::test {

/// Compares a backend, and the rules, with the unoptimised interpreter on random graphs.
class Differential {
 public:
  Differential(std::shared_ptr<const Backend> backend, VerifyOptions options)
      : backend_(std::move(backend)), options_(std::move(options)) {}

  struct Failure {
    /// The smallest graph that was found to fail too, as text.
    std::string graph;
    std::string difference;
    Verdict verdict;
  };
  /// A reproducer goes into a folder named after the seed, under that of the options.
  std::optional<Failure> test(uint64_t seed);

  /// What the graphs so far have exercised.
  struct Coverage {
    size_t graphs = 0;  ///< That the interpreter ran on at least one set of inputs.
    size_t runs = 0;
    size_t emptyRuns = 0;  ///< In which every output had no elements.
    size_t blindRuns = 0;  ///< In which rounding alone could make every element NaN or infinite.
    std::map<std::string, size_t> fired;
    std::map<std::string, size_t> declined;
    std::map<std::string, size_t> kernels;
  };
  const Coverage& coverage() const { return coverage_; }

 private:
  struct Difference {
    size_t inputs;
    std::string text;
  };
  std::optional<Difference> findDifference(const Graph& graph,
                                           std::span<const std::vector<Tensor>> inputs,
                                           bool optimizes, Coverage& coverage) const;

  std::shared_ptr<const Backend> backend_;
  VerifyOptions options_;
  Coverage coverage_;
};

}  // namespace mir::test
