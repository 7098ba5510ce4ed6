#pragma once

#include <span>
#include <vector>

#include "mir/loader.h"
#include "mir/program.h"

/// The parts of loading, for the tools that take them one at a time.
namespace mir {

/// The rules that loading with these options runs.
std::vector<Rule> rulesFor(const LoadOptions& options);

/// Whether a precision is one of those that quantise a model.
bool isQuantizing(std::string_view precision);
/// The options, which quantise if the precision does.
LoadOptions withPrecision(LoadOptions options, const std::string& precision);
/// Quantises the graph if the options ask for that, and returns whether they do. `isWanted` may
/// choose among the layers, each of which goes by one of the names that `keepInFloat` takes.
bool quantizeWeights(Graph& graph, const LoadOptions& options, std::vector<Remark>* remarks,
                     const std::function<bool(const std::string&)>& isWanted = {});

/// Hides padded positions from the results if the options ask for that, or warns that it can't.
void hidePaddingIfAsked(Graph& graph, const LoadOptions& options);

/// Runs `rules`, quantises, hides padding and explains, each if the options ask for that.
void runPasses(Graph& graph, std::vector<Rule> rules, const LoadOptions& options);

/// The rules of one compilation, less those that the options disable.
struct RuleSets {
  std::vector<Rule> passes;
  std::vector<Rule> lowering;
};
RuleSets rulesFor(const LoadOptions& options, const Backend& backend);

/// Lowers the graph in place, for a tool that must follow its values. Unlike the passes, lowering
/// is part of every compilation.
void runLowering(Graph& graph, std::vector<Rule> rules, const LoadOptions& options);

/// Runs the passes on a graph as it was imported, lowers it and compiles it.
Program compileGraph(Graph graph, const std::shared_ptr<const Backend>& backend,
                     const LoadOptions& options);

/// A program for some of another's outputs. Nothing if it would hold the weights a second time.
std::optional<Program> compileSubset(const Program& whole, std::span<const size_t> outputs,
                                     const LoadOptions& options);

/// Like compileGraph, from a model. Errors name the file.
Program loadProgram(const ModelSource& model, const std::shared_ptr<const Backend>& backend,
                    const LoadOptions& options);

/// A model's graph before any pass. Errors name the file.
Graph readGraph(const ModelSource& model, const onnx::ImportOptions& options);

/// The same, but for these inputs if that graph can't take them, or there is none.
Graph importFor(const ModelSource& model, std::span<const Tensor> inputs,
                const onnx::ImportOptions& options = {});

class OpenModel;
class Session;
const OpenModel& modelOf(const Session& session);

/// Whether it is what createBackend gives for "interpreter".
bool isInterpreter(const Backend& backend);

}  // namespace mir
