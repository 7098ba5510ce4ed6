#include "mir/golden.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "golden/draft.h"
#include "golden/tolerances.h"
#include "mir/binary.h"
#include "mir/loading.h"
#include "mir/model_files.h"
#include "mir/onnx/external_files.h"
#include "mir/onnx/pieces.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/support/read_guard.h"

namespace mir {
namespace {

namespace fs = std::filesystem;
using namespace checking;

// Other runners read one tolerance for all outputs, which is then the loosest.
Json settingsOf(const Golden& golden) {
  Tolerance loosest = {0, 0};
  Json outputs;
  for (const Golden::Output& output : golden.outputs) {
    const auto [relative, absolute] = output.tolerance;
    loosest = {std::max(loosest.relative, relative), std::max(loosest.absolute, absolute)};
    outputs.push_back({{"name", output.name}, {"rtol", relative}, {"atol", absolute}});
    if (output.meanError) outputs.back()["mean_error"] = *output.meanError;
  }
  Json settings = {{"rtol", loosest.relative}, {"atol", loosest.absolute}};
  if (outputs.size() > 1 || outputs[0].contains("mean_error")) settings["outputs"] = outputs;
  return settings;
}

void copyFile(const fs::path& from, const fs::path& to) {
  const MappedFile file = mapFile(from);
  writeDraftFile(to, [&](std::ostream& out) {
    forEachChunk(file, [&](std::string_view chunk) { out << chunk; });
  });
}

void copyModel(const ModelSource& model, const fs::path& folder) {
  if (model.format() != ModelSource::Format::Onnx)
    return copyFile(model.path(), folder / "model.mir");
  copyFile(model.path(), folder / "model.onnx");
  withErrorContext([&] { return model.name(); }, [&] { onnx::checkExternalFiles(model.path()); });
  for (const fs::path& file : onnx::externalFilesOf(model.path())) {
    const fs::path source = model.path().parent_path() / file;
    const bool isTheModel = file == "model.onnx" && fs::equivalent(source, model.path());
    if (!isTheModel) copyFile(source, folder / file);
  }
}

void writeTensors(const fs::path& folder, std::string_view role,
                  const std::vector<NamedValue>& names, std::span<const Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    writeDraftFile(folder / "test_data_set_0" / fmt::format("{}_{}.pb", role, i),
                   [&](std::ostream& out) { onnx::writeValue(tensors[i], names[i].name, out); });
  }
}

Golden writeCase(const ModelSource& model, std::span<const Tensor> inputs, const fs::path& folder,
                 const GoldenOptions& options) {
  const Graph graph = importFor(model, inputs, options.import);
  Tensors outputs;
  Golden golden =
      withErrorContext([&] { return model.name(); },
                       [&] { return deriveTolerances(graph, inputs, options, outputs); });
  copyModel(model, folder);
  writeTensors(folder, "input", graph.inputs(), inputs);
  writeTensors(folder, "output", graph.outputs(), outputs);
  writeSettings(folder, settingsOf(golden));
  return golden;
}

ModelSource quantized(const ModelSource& model, std::span<const Tensor> inputs,
                      const GoldenOptions& options) {
  const LoadOptions load = {.disabledPasses = {"expand-weights"}, .quantize = options.precision};
  Graph graph = importFor(model, inputs, options.import);
  withErrorContext([&] { return model.name(); }, [&] { runPasses(graph, rulesFor(load), load); });
  std::ostringstream bytes;
  writeBinary(graph, bytes);
  return ModelSource::ofBytes(bytes.view(),
                              fmt::format("{} in {}", model.name(), options.precision));
}

std::string folderNameOf(size_t position, const onnx::Pieces::Node& node) {
  constexpr size_t kLongest = 100;
  std::string name =
      fmt::format("{:04}_{}_{}", position, node.opType, node.name).substr(0, kLongest);
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; },
      '_');
  return name;
}

// Weights, and what follows from sizes alone, stay constants, because runtimes treat them so.
void writeNodeCases(const ModelSource& model, std::span<const Tensor> inputs,
                    const fs::path& folder, GoldenOptions options, Golden& golden) {
  if (model.format() != ModelSource::Format::Onnx)
    fail("{} is not ONNX, so it has no nodes to write", model.name());
  const onnx::Pieces pieces(model.path());
  std::set<std::string> names;
  for (const onnx::Pieces::Node& node : pieces.nodes()) {
    names.insert(node.inputs.begin(), node.inputs.end());
    names.insert(node.outputs.begin(), node.outputs.end());
  }
  options.import.extraOutputs.assign(names.begin(), names.end());
  const Graph graph = importFor(model, inputs, options.import);
  options.import = {.converters = options.import.converters};
  std::set<const Operation*> varying;
  for (const Operation* operation : graph.operations()) {
    const auto varies = [&](Value value) { return varying.contains(&value.producer()); };
    if (operation->as<ops::Input>() != nullptr ||
        std::any_of(operation->operands().begin(), operation->operands().end(), varies))
      varying.insert(operation);
  }
  Values values = std::move(record(graph, inputs)[&graph]);
  std::map<std::string, Tensor> tensors;
  std::set<std::string> constants;
  for (const auto& [name, value] : graph.outputs()) {
    tensors[name] = values.of(value);
    if (!varying.contains(&value.producer()) && value.type().container == Container::None)
      constants.insert(name);
  }

  for (size_t i = 0; i < pieces.nodes().size(); ++i) {
    const onnx::Pieces::Node& node = pieces.nodes()[i];
    if (node.inputs.empty() || node.outputs.empty()) continue;
    std::vector<std::string> fed = node.inputs;
    std::erase_if(fed, [&](const std::string& name) { return constants.contains(name); });
    if (fed.empty()) fed = {node.inputs[0]};
    Tensors operands;
    for (const std::string& name : fed) operands.push_back(tensors.at(name));
    std::ostringstream bytes;
    pieces.writeNode(i, fed, tensors, bytes);
    const ModelSource piece = ModelSource::ofBytes(
        bytes.view(), fmt::format("{}: node {}", model.name(), quote(node.name)));
    const Golden written = writeCase(piece, operands, folder / folderNameOf(i, node), options);
    ++golden.nodeCases;
    for (const Golden::Output& output : written.outputs)
      golden.unstableInNodeCases += output.unstable;
  }
}

}  // namespace

Golden writeGolden(const ModelSource& model, std::span<const Tensor> inputs, const fs::path& folder,
                   const GoldenOptions& options) try {
  const ReadGuard guard;
  protectModelFiles(model);
  Draft draft(folder);
  const ModelSource source =
      isQuantizing(options.precision) ? quantized(model, inputs, options) : model;
  Golden golden = writeCase(source, inputs, draft.path(), options);
  if (options.perNode) writeNodeCases(source, inputs, draft.path() / "nodes", options, golden);
  draft.publish();
  return golden;
} catch (const fs::filesystem_error& error) {
  fail("can't write {}: {}", folder.string(), error.code().message());
}

}  // namespace mir
