#pragma once

#include "mir/golden.h"
#include "mir/test_case.h"
#include "values.h"

namespace mir::checking {

/// Runs the interpreter into `exact`, and finds how far from that rounding may take each output.
Golden deriveTolerances(const Graph& graph, std::span<const Tensor> inputs,
                        const GoldenOptions& options, Tensors& exact);

/// Passes each failed check of one data set whose output is what the model gives with float32
/// between its float16 nodes, if `want` is what it gives with rounding.
void acceptWideFloat16(const TestCase& testCase, std::span<const Tensor> got,
                       std::span<const Tensor> want, std::span<const Tolerance> tolerances,
                       std::span<OutputCheck> checks);

/// As `compare`, but integers too may differ by the absolute tolerance, and the mean error is
/// bounded.
Comparison compareQuantized(const Tensor& got, const Tensor& want, const Tolerance& tolerance,
                            double meanError);

}  // namespace mir::checking
