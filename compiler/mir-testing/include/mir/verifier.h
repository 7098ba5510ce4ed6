#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mir/backend.h"
#include "mir/compare.h"
#include "mir/loader.h"

namespace mir {

struct VerifyOptions {
  /// With any rules of the caller's own.
  LoadOptions load = {};
  /// What the backend rounds the operands of products to, as in BackendOptions.
  std::string precision = {};
  /// The test-data folder to write if there is a fault. Empty writes none.
  std::filesystem::path reproducer = {};
};

/// The first thing that went wrong.
struct Fault {
  enum class Kind : uint8_t {
    Rule,
    Kernel,
    Plan,  ///< Each kernel is right about what it was given, yet a result is wrong.
  };

  Kind kind = Kind::Kernel;
  /// The rule's name, or the step's kind.
  std::string name;
  /// The model's nodes that it was working on.
  std::vector<std::string> sources;
  std::string detail;
  /// Where the reproducer was written, if one was, and how many nodes it has.
  std::filesystem::path reproducer = {};
  size_t reproducerNodes = 0;
};

/// A rewrite or a step with elements of which nothing can be said: rounding alone can make them NaN
/// or infinite, so any value would have passed.
struct UncheckedWork {
  /// Such as "step 3, 'Norm' (node 'ln')".
  std::string what;
  int64_t unchecked = 0;
  int64_t elements = 0;  ///< Of its results, over all the trips of a loop that had such elements.
};

/// What quantising a float model costs, on the given inputs.
struct QuantizationLoss {
  struct Output {
    std::string name;
    /// The length of the error, as a share of that of the float model's output.
    double error = 0;
    /// Between the two, for each run of the last axis.
    double meanCosine = 1;
    double worstCosine = 1;
  };
  struct Layer {
    /// For LoadOptions::keepInFloat.
    std::string name;
    /// The largest error of an output when this layer alone is quantised.
    double error = 0;
  };

  std::vector<Output> outputs;  ///< Those that are floats.
  std::vector<Layer> layers;    ///< The most harmful first.

  std::string toString() const;
};

struct Verdict {
  std::optional<Fault> fault;
  /// How many were checked, at least in part.
  size_t rewrites = 0;
  size_t steps = 0;
  /// The backend's outputs against the unoptimised interpreter's, by the usual Tolerance. Without
  /// a fault or unchecked work, any difference is accumulated rounding.
  std::vector<std::pair<std::string, Comparison>> outputs;
  /// What is worth knowing but is no fault, such as where the model makes its first NaN.
  std::vector<std::string> notes;

  std::vector<UncheckedWork> unchecked = {};
  /// The outputs that rest on a rewrite or step of which nothing at all could be checked.
  std::vector<std::string> uncheckedOutputs = {};

  /// If the options quantise the model. The rest of the verdict is then about the quantised one.
  std::optional<QuantizationLoss> loss = {};

  /// No fault was found, and no output that went unchecked differs from the interpreter's.
  bool passes() const;
  std::string toString() const;
};

/// Compiles and runs the model as a Session would, and checks each rewrite and each step against
/// the interpreter on that one's own operands, so that no error is inherited. Throws if the
/// interpreter can't run the model on these inputs.
Verdict verifyModel(const ModelSource& model, std::span<const Tensor> inputs,
                    const std::shared_ptr<const Backend>& backend,
                    const VerifyOptions& options = {});

}  // namespace mir
