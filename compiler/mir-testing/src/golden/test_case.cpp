#include "mir/test_case.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "golden/tolerances.h"
#include "mir/onnx/test_data.h"
#include "mir/session.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entriesOf(const fs::path& folder, const auto& isWanted) {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (isWanted(entry)) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool isDataSet(const fs::directory_entry& entry) {
  return entry.is_directory() && entry.path().filename().string().starts_with("test_data_set_");
}

fs::path modelIn(const fs::path& folder) {
  for (const char* name : {"model.onnx", "model.mir"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  // ONNX's model zoo names the file after the model. Hidden files are macOS's metadata.
  const std::vector<fs::path> models = entriesOf(folder, [](const fs::directory_entry& entry) {
    return entry.path().extension() == ".onnx" &&
           !entry.path().filename().string().starts_with('.');
  });
  if (models.size() != 1)
    fail("{} has no model.onnx, and {} other .onnx files", folder.string(), models.size());
  return models[0];
}

// Half a case is listed too, so that it is refused and not overlooked.
void findCases(const fs::path& folder, std::set<fs::path>& seen, std::vector<fs::path>& found) {
  if (!seen.insert(fs::canonical(folder)).second) return;
  if (fs::exists(folder / "model.onnx") || !entriesOf(folder, isDataSet).empty())
    found.push_back(folder);
  const auto mayHoldCases = [](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return entry.is_directory() && !name.starts_with('.') && name != "__MACOSX";
  };
  for (const fs::path& inner : entriesOf(folder, mayHoldCases)) findCases(inner, seen, found);
}

onnx::Signature signatureOf(const ModelSource& model) {
  if (model.format() != ModelSource::Format::Onnx)
    return Session(model, {.name = "interpreter"}, {.optimize = false}).signature();
  return withErrorContext([&] { return model.name(); },
                          [&] { return onnx::readSignature(model.path()); });
}

// The output that entry `index` of data.json is about. A name that isn't UTF-8 was written with
// replacement characters, so the entry's position stands in for it.
std::optional<size_t> findOutput(const std::vector<std::string>& outputs, const std::string& name,
                                 size_t index) {
  const bool hasNoUsableName = name.empty() || name.find("\uFFFD") != std::string::npos;
  if (index < outputs.size() && (outputs[index] == name || hasNoUsableName)) return index;
  const auto found = std::find(outputs.begin(), outputs.end(), name);
  if (found == outputs.end()) return std::nullopt;
  return found - outputs.begin();
}

struct Settings {
  std::vector<Tolerance> tolerances;
  std::vector<std::optional<double>> meanErrors;
};

Settings readSettings(const fs::path& path, const std::vector<std::string>& outputs) try {
  const auto settings =
      fs::exists(path) ? nlohmann::json::parse(mapFile(path).bytes) : nlohmann::json::object();
  const auto read = [&](const nlohmann::json& entry, const Tolerance& usual) {
    const Tolerance tolerance = {entry.value("rtol", usual.relative),
                                 entry.value("atol", usual.absolute)};
    if (tolerance.relative < 0 || tolerance.absolute < 0)
      fail("{}: a tolerance can't be negative", path.string());
    return tolerance;
  };
  std::vector<Tolerance> tolerances(outputs.size(), read(settings, {}));
  std::vector<std::optional<double>> meanErrors(outputs.size());
  const nlohmann::json entries = settings.value("outputs", nlohmann::json::array());
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string name = entries.at(i).value("name", "");
    const std::optional<size_t> position = findOutput(outputs, name, i);
    if (!position) fail("{}: the model has no output {}", path.string(), quote(name));
    tolerances[*position] = read(entries[i], tolerances[*position]);
    if (entries[i].contains("mean_error"))
      meanErrors[*position] = entries[i]["mean_error"].get<double>();
  }
  return {tolerances, meanErrors};
} catch (const nlohmann::json::exception& error) {
  fail("{}: {}", path.string(), error.what());
}

fs::path fileOf(const fs::path& dataSet, std::string_view role, size_t position) {
  return dataSet / fmt::format("{}_{}.pb", role, position);
}

Tensor readValue(const fs::path& dataSet, std::string_view role, std::span<const std::string> names,
                 size_t position, const Type& type) {
  const fs::path path = fileOf(dataSet, role, position);
  return withErrorContext([&] { return path.string(); },
                          [&] { return onnx::readValueAt(path, type, names, position); });
}

}  // namespace

std::string OutputCheck::toString() const {
  return fmt::format("{}: output {}: {}", dataSet.string(), quote(output), comparison.toString());
}

std::vector<fs::path> TestCase::find(const fs::path& folder) {
  if (!fs::is_directory(folder)) fail("{} is not a folder", folder.string());
  std::vector<fs::path> found;
  std::set<fs::path> seen;
  findCases(folder, seen, found);
  if (found.empty()) fail("there is no model.onnx under {}", folder.string());
  return found;
}

TestCase::TestCase(fs::path folder) : folder_(std::move(folder)) {
  if (!fs::is_directory(folder_)) fail("{} is not a folder", folder_.string());
  model_ = modelIn(folder_);
  dataSets_ = entriesOf(folder_, isDataSet);
  if (dataSets_.empty()) fail("{} has no test_data_set_N folder", folder_.string());
  signature_ = signatureOf(model_);
  Settings settings = readSettings(folder_ / "data.json", signature_.outputs);
  tolerances_ = std::move(settings.tolerances);
  meanErrors_ = std::move(settings.meanErrors);
}

std::vector<Tensor> TestCase::inputs(const fs::path& dataSet) const {
  std::vector<Tensor> tensors;
  for (const Type& type : signature_.inputTypes)
    tensors.push_back(readValue(dataSet, "input", signature_.inputs, tensors.size(), type));
  return tensors;
}

std::map<std::string, Tensor> TestCase::overrides(const fs::path& dataSet) const {
  return onnx::readOverrides(dataSet, signature_);
}

std::vector<OutputCheck> TestCase::check(const fs::path& dataSet,
                                         std::span<const Tensor> outputs) const {
  if (outputs.size() != signature_.outputs.size())
    fail("{}: the model has {} outputs, but {} were given", dataSet.string(),
         signature_.outputs.size(), outputs.size());
  if (const fs::path surplus = fileOf(dataSet, "output", outputs.size()); fs::exists(surplus))
    fail("{}: the model has only {} outputs", surplus.string(), outputs.size());
  std::vector<OutputCheck> checks;
  std::vector<Tensor> wanted;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A model may leave an output's type out.
    const Type& declared = signature_.outputTypes[i];
    const Tensor want =
        readValue(dataSet, "output", signature_.outputs, i,
                  declared.container != Container::None ? declared : outputs[i].type());
    const Comparison comparison =
        meanErrors_[i]
            ? checking::compareQuantized(outputs[i], want, tolerances_[i], *meanErrors_[i])
            : compare(outputs[i], want, tolerances_[i]);
    checks.push_back({dataSet, signature_.outputs[i], comparison});
    wanted.push_back(want);
  }
  checking::acceptWideFloat16(*this, outputs, wanted, tolerances_, checks);
  return checks;
}

std::vector<OutputCheck> TestCase::run(const Runner& runner) const {
  std::vector<OutputCheck> checks;
  for (const fs::path& dataSet : dataSets_) {
    if (const auto fed = onnx::initializersFedBy(dataSet, signature_); !fed.empty())
      fail("{} overrides {}, so run it with inputs() and overrides()", dataSet.string(),
           quoteAll(fed));
    for (OutputCheck& each : check(dataSet, runner(inputs(dataSet))))
      checks.push_back(std::move(each));
  }
  return checks;
}

}  // namespace mir
