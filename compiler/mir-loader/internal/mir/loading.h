#pragma once

#include <span>
#include <vector>

#include "mir/backend.h"
#include "mir/loader.h"

/// The parts of loading, for the tools that take them one at a time.
namespace mir {

/// The rules that loading with these options runs.
std::vector<Rule> rulesFor(const LoadOptions& options);

/// Runs `rules` if the options ask for passes, and explains them if they ask for that.
void runPasses(Graph& graph, std::vector<Rule> rules, const LoadOptions& options);

/// The model's graph before any pass. If its structure depends on its inputs, it is for these, and
/// `options` gains the pins that say which other inputs it serves.
Graph importAndPin(const ModelSource& model, std::span<const Tensor> inputs,
                   onnx::ImportOptions& options);

inline Graph importFor(const ModelSource& model, std::span<const Tensor> inputs,
                       onnx::ImportOptions options = {}) {
  return importAndPin(model, inputs, options);
}

/// Whether it is what createBackend gives for "interpreter".
bool isInterpreter(const Backend& backend);

}  // namespace mir
