#pragma once

#include "example.h"
#include "mir/golden.h"
#include "mir/verifier.h"
#include "rounding.h"

namespace mir::checking {

/// Thrown from inside a pass or a run, which it ends.
struct Finding {
  Fault fault;
  /// Ever larger parts of the graph around the fault, in the hope that one reproduces it.
  std::shared_ptr<std::vector<Example>> surroundings = std::make_shared<std::vector<Example>>();
};

/// A Finding about the operations that compute `values`.
Finding findingAt(Fault fault, std::span<const Value> results, Values& values);

/// Optimises the graph, and throws a Finding at the first rewrite that changes a value. Afterwards
/// `recording` holds, for the values of the new graph, what they were in the old. Returns how many
/// rewrites were checked.
size_t checkRules(Graph& graph, const LoadOptions& options, Recording& recording);

struct StepReport {
  Tensors outputs;
  size_t steps = 0;
  /// The step at which the distance from the interpreter's run grew most.
  std::string amplifier;
};

/// Compiles and runs the graph, and throws a Finding at the first step that is wrong. `reference`
/// holds the interpreter's run.
StepReport checkSteps(Graph graph, std::span<const Tensor> inputs,
                      const std::shared_ptr<const Backend>& backend, Noise noise, Values reference);

/// verifyModel, for a graph that has not been optimised.
Verdict verifyGraph(Graph graph, std::span<const Tensor> inputs,
                    const std::shared_ptr<const Backend>& backend, const VerifyOptions& options);

/// Writes the smallest case in which the same thing goes wrong, and enters it in `finding.fault`.
void writeReproducer(Finding& finding, const std::shared_ptr<const Backend>& backend,
                     const VerifyOptions& options);

}  // namespace mir::checking
