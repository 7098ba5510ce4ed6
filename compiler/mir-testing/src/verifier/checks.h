#pragma once

#include "mir/golden.h"
#include "mir/verifier.h"
#include "rounding/rounding.h"
#include "verifier/example.h"

namespace mir::checking {

/// Thrown from inside a pass or a run, which it ends.
struct Finding {
  Fault fault;
  /// Ever larger parts of the graph around the fault, in the hope that one reproduces it.
  std::shared_ptr<std::vector<Example>> surroundings = std::make_shared<std::vector<Example>>();
};

/// A Finding about the operations that compute `values`.
Finding findingAt(Fault fault, std::span<const Value> results, Values& values);

/// What the checks of one run have come to so far.
struct Tally {
  /// Those that were checked, at least in part.
  size_t rewrites = 0;
  size_t steps = 0;
  std::vector<UncheckedWork> unchecked;
  /// Whether there is a rewrite or step of which nothing could be checked.
  bool hasBlindSpot = false;

  /// Work with the same description is added up.
  void noteUnchecked(const std::string& what, const Judgement& judgement);
};

/// Optimises the graph and lowers it for the backend, and throws a Finding at the first rewrite
/// that changes a value. Afterwards `recording` holds, for the values of the new graph, what they
/// were in the old.
void checkRules(Graph& graph, std::span<const Tensor> inputs, const Backend& backend,
                const LoadOptions& options, Recording& recording, Tally& tally);

struct StepReport {
  Tensors outputs;
  /// For each output, whether nothing could be checked of the step that computes it.
  std::vector<bool> isUnchecked;
  /// The step at which the distance from the interpreter's run grew most.
  std::string amplifier;
};

/// Compiles and runs a graph that has been lowered, and throws a Finding at the first step that is
/// wrong. `reference` holds the interpreter's run.
StepReport checkSteps(Graph graph, std::span<const Tensor> inputs,
                      const std::shared_ptr<const Backend>& backend, Noise noise, Values reference,
                      Tally& tally);

/// verifyModel, for a graph that has not been optimised.
Verdict verifyGraph(Graph graph, std::span<const Tensor> inputs,
                    const std::shared_ptr<const Backend>& backend, const VerifyOptions& options);

/// Writes the smallest case in which the same thing goes wrong, and enters it in `finding.fault`.
void writeReproducer(Finding& finding, const std::shared_ptr<const Backend>& backend,
                     const VerifyOptions& options);

}  // namespace mir::checking
