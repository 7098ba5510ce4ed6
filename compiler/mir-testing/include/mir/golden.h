#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mir/compare.h"
#include "mir/loader.h"

namespace mir {

/// Seeded inputs for a graph, in its order: sizes that meet its requirements, indices in range,
/// and masks with some padding. Throws if it finds no such sizes.
std::vector<Tensor> makeInputs(const Graph& graph, uint64_t seed = 0);

struct GoldenOptions {
  onnx::ImportOptions import = {};
  /// What the runtime under test rounds the operands of products to, as in BackendOptions. With
  /// "int8" or "int4", the golden is one of the quantised model.
  std::string precision = {};
  /// Also writes a case for each node of an ONNX model, under nodes/.
  bool perNode = false;
};

struct Golden {
  struct Output {
    std::string name;
    Type type;
    Tolerance tolerance;
    /// The elements that rounding alone can change beyond any tolerance, as at an ArgMax's tie or
    /// where it can make a NaN. The tolerance is derived without them.
    int64_t unstable = 0;
    int64_t notFinite = 0;
    int64_t elements = 0;
    /// For a model that quantises, where any element may round to the next step but few do: what
    /// the absolute error may be on average.
    std::optional<double> meanError = {};
  };
  std::vector<Output> outputs;
  size_t nodeCases = 0;
  /// The sum of `unstable` over the outputs of those.
  int64_t unstableInNodeCases = 0;
};

/// Writes a folder of ONNX test data: a copy of the model, the inputs, the interpreter's outputs,
/// and a data.json with tolerances that are derived from this computation. It replaces what an
/// earlier call wrote there, whole or not at all. It throws rather than change any other file, or
/// one that the model is read from.
Golden writeGolden(const ModelSource& model, std::span<const Tensor> inputs,
                   const std::filesystem::path& folder, const GoldenOptions& options = {});

}  // namespace mir
