#include "mir/test_case.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "mir/session.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> modelIn(const fs::path& folder) {
  if (fs::exists(folder / "model.onnx")) return folder / "model.onnx";
  // A converted model may lie anywhere, so it makes a case only beside data.
  if (fs::exists(folder / "model.mir") && fs::exists(folder / "test_data_set_0"))
    return folder / "model.mir";
  return std::nullopt;
}

onnx::Signature signatureOf(const ModelSource& model) {
  if (model.format() != ModelSource::Format::Onnx)
    return Session(model, {.name = "interpreter"}, {.optimize = false}).signature();
  return withErrorContext([&] { return model.name(); },
                          [&] { return onnx::readSignature(model.path()); });
}

std::vector<Tolerance> readTolerances(const fs::path& path, size_t outputs) try {
  const auto settings =
      fs::exists(path) ? nlohmann::json::parse(mapFile(path).bytes) : nlohmann::json::object();
  const auto read = [&](const nlohmann::json& entry, const Tolerance& usual) {
    const Tolerance tolerance = {entry.value("rtol", usual.relative),
                                 entry.value("atol", usual.absolute)};
    if (tolerance.relative < 0 || tolerance.absolute < 0)
      fail("{}: a tolerance can't be negative", path.string());
    return tolerance;
  };
  std::vector<Tolerance> tolerances(outputs, read(settings, {}));
  for (size_t i = 0; settings.contains("outputs") && i < outputs; ++i)
    tolerances[i] = read(settings["outputs"].at(i), tolerances[i]);
  return tolerances;
} catch (const nlohmann::json::exception& error) {
  fail("{}: {}", path.string(), error.what());
}

Tensor readValue(const fs::path& dataSet, std::string_view role, size_t position,
                 const Type& type) {
  const fs::path path = dataSet / fmt::format("{}_{}.pb", role, position);
  return withErrorContext([&] { return path.string(); },
                          [&] { return onnx::readValue(path, type); });
}

}  // namespace

std::string OutputCheck::toString() const {
  return fmt::format("{}: output {}: {}", dataSet.string(), quote(output), comparison.toString());
}

std::vector<fs::path> TestCase::find(const fs::path& folder) {
  if (!fs::is_directory(folder)) fail("{} is not a folder", folder.string());
  std::vector<fs::path> found;
  if (modelIn(folder)) found.push_back(folder);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory() && modelIn(entry.path())) found.push_back(entry.path());
  }
  if (found.empty()) fail("there is no model.onnx under {}", folder.string());
  std::sort(found.begin(), found.end());
  return found;
}

TestCase::TestCase(fs::path folder) : folder_(std::move(folder)) {
  const std::optional<fs::path> model = modelIn(folder_);
  if (!model) fail("{} has no model.onnx", folder_.string());
  model_ = *model;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (entry.path().filename().string().starts_with("test_data_set_"))
      dataSets_.push_back(entry.path());
  }
  if (dataSets_.empty()) fail("{} has no test_data_set_N folder", folder_.string());
  std::sort(dataSets_.begin(), dataSets_.end());
  signature_ = signatureOf(model_);
  tolerances_ = readTolerances(folder_ / "data.json", signature_.outputs.size());
}

std::vector<Tensor> TestCase::inputs(const fs::path& dataSet) const {
  std::vector<Tensor> tensors;
  for (const Type& type : signature_.inputTypes)
    tensors.push_back(readValue(dataSet, "input", tensors.size(), type));
  return tensors;
}

std::vector<OutputCheck> TestCase::check(const fs::path& dataSet,
                                         std::span<const Tensor> outputs) const {
  if (outputs.size() != signature_.outputs.size())
    fail("{}: the model has {} outputs, but {} were given", dataSet.string(),
         signature_.outputs.size(), outputs.size());
  std::vector<OutputCheck> checks;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A model may leave an output's type out.
    const Type& declared = signature_.outputTypes[i];
    const Tensor want = readValue(
        dataSet, "output", i, declared.container != Container::None ? declared : outputs[i].type());
    checks.push_back({dataSet, signature_.outputs[i], compare(outputs[i], want, tolerances_[i])});
  }
  return checks;
}

std::vector<OutputCheck> TestCase::run(const Runner& runner) const {
  std::vector<OutputCheck> checks;
  for (const fs::path& dataSet : dataSets_) {
    for (OutputCheck& each : check(dataSet, runner(inputs(dataSet))))
      checks.push_back(std::move(each));
  }
  return checks;
}

}  // namespace mir
