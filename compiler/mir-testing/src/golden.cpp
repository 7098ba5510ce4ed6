#include "mir/golden.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "checks.h"
#include "mir/interpreter.h"
#include "mir/onnx/pieces.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir {
namespace {

namespace fs = std::filesystem;
using namespace checking;

using Json = nlohmann::ordered_json;

constexpr const char* kWritten = "written_by_mir_golden";

// Two digits, rounded up.
double tidy(double value) {
  if (value == 0) return 0;
  return std::stod(fmt::format("{:.1e}", value * 1.05));
}

// The least atol + rtol * |want| that covers the spread, with atol = rtol * a typical element.
Golden::Output describeOutput(const std::string& name, const Tensor& exact,
                              std::span<const double> spread) {
  Golden::Output output = {name, exact.type(), {0, 0}};
  const ElementType type = exact.element();
  const std::vector<double> want = realsOf(exact);
  std::vector<size_t> moved;
  double squares = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    output.notFinite += std::isfinite(want[i]) ? 0 : 1;
    if (spread[i] == 0) continue;
    if (!isFloat(type) || std::isinf(spread[i])) {
      ++output.unstable;
    } else {
      moved.push_back(i);
      squares += want[i] * want[i];
    }
  }
  if (!isFloat(type)) return output;
  double typical = moved.empty() ? 0 : std::sqrt(squares / static_cast<double>(moved.size()));
  // An output that is all zeros, or all cancellation, has only an absolute error.
  for (const size_t i : moved) typical = std::max(typical, kMargin * spread[i]);
  double relative = isNarrow(type) ? 0 : 4 * epsilonOf(type);
  for (const size_t i : moved)
    relative = std::max(relative, kMargin * spread[i] / (std::abs(want[i]) + typical));
  output.tolerance = {tidy(relative), tidy(relative * typical)};
  return output;
}

Golden derive(const Graph& graph, std::span<const Tensor> inputs, const GoldenOptions& options,
              Tensors& exact) {
  if (isRandom(graph)) fail("it draws random numbers, so no output is the right one");
  int64_t elements = 1;
  const auto count = [&](const Operation&, std::span<const Tensor> results, const Bindings&) {
    for (const Tensor& result : results) elements += result.size();
  };
  exact = interpret(graph, inputs, {.observe = count});
  // Over a whole model errors add up as a random walk does, and no one sum's worst case matters.
  Spread spread(graph, inputs, exact,
                {.slack = 2, .operandError = operandErrorOf(options.precision)});
  constexpr int64_t kElementsToSpend = 50'000'000;
  for (int64_t runs = std::clamp<int64_t>(kElementsToSpend / elements, 2, 12); runs > 0; --runs)
    spread.addRun();
  Golden golden;
  for (size_t i = 0; i < exact.size(); ++i)
    golden.outputs.push_back(describeOutput(graph.outputs()[i].name, exact[i], spread.of(i)));
  return golden;
}

// Other runners read one tolerance for all outputs, which is then the loosest.
Json settingsOf(const Golden& golden) {
  Tolerance loosest = {0, 0};
  Json outputs;
  for (const Golden::Output& output : golden.outputs) {
    const auto [relative, absolute] = output.tolerance;
    loosest = {std::max(loosest.relative, relative), std::max(loosest.absolute, absolute)};
    outputs.push_back({{"name", output.name}, {"rtol", relative}, {"atol", absolute}});
  }
  Json settings = {{"rtol", loosest.relative}, {"atol", loosest.absolute}};
  if (outputs.size() > 1) settings["outputs"] = outputs;
  return settings;
}

void write(const fs::path& path, const std::function<void(std::ostream&)>& contents) {
  fs::create_directories(path.parent_path());
  writeFileAtomically(path, contents, Durability::Unsynced);
}

void writeSettings(const fs::path& folder, const Json& settings) {
  write(folder / "data.json", [&](std::ostream& out) {
    out << settings.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  });
}

void copyFile(const fs::path& from, const fs::path& to) {
  const MappedFile file = mapFile(from);
  write(to, [&](std::ostream& out) {
    forEachChunk(file.bytes, [&](std::string_view chunk) { out << chunk; });
  });
}

void writeTensors(const fs::path& folder, std::string_view role,
                  const std::vector<NamedValue>& names, std::span<const Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    write(folder / "test_data_set_0" / fmt::format("{}_{}.pb", role, i),
          [&](std::ostream& out) { onnx::writeTensor(tensors[i], names[i].name, out); });
  }
}

Golden writeCase(const ModelSource& model, std::span<const Tensor> inputs, const fs::path& folder,
                 const GoldenOptions& options) {
  const Graph graph = importFor(model, inputs, options.import);
  Tensors outputs;
  Golden golden = withErrorContext([&] { return model.name(); },
                                   [&] { return derive(graph, inputs, options, outputs); });
  const bool isOnnx = model.format() == ModelSource::Format::Onnx;
  copyFile(model.path(), folder / (isOnnx ? "model.onnx" : "model.mir"));
  if (isOnnx) {
    for (const fs::path& file : onnx::Pieces(model.path()).externalFiles())
      copyFile(model.path().parent_path() / file, folder / file);
  }
  writeTensors(folder, "input", graph.inputs(), inputs);
  writeTensors(folder, "output", graph.outputs(), outputs);
  writeSettings(folder, settingsOf(golden));
  return golden;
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
size_t writeNodeCases(const ModelSource& model, std::span<const Tensor> inputs,
                      const fs::path& folder, GoldenOptions options) {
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

  size_t written = 0;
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
    writeCase(ModelSource::ofBytes(bytes.view(),
                                   fmt::format("{}: node {}", model.name(), quote(node.name))),
              operands, folder / folderNameOf(i, node), options);
    ++written;
  }
  return written;
}

// The entries of the folder that an earlier golden wrote, and that may therefore be replaced.
std::set<std::string> earlierEntries(const fs::path& folder) {
  std::set<std::string> names;
  if (!fs::is_regular_file(folder / "data.json")) return names;
  const Json settings = Json::parse(mapFile(folder / "data.json").bytes, nullptr, false);
  if (!settings.contains(kWritten)) return names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (std::count(settings[kWritten].begin(), settings[kWritten].end(), name) > 0)
      names.insert(name);
  }
  return names;
}

// Everything is written here first, so that a failure leaves the folder as it was.
class Draft {
 public:
  explicit Draft(const fs::path& folder)
      : folder_(folder),
        path_(folder / fmt::format(".draft-{}", getpid())),
        earlier_(earlierEntries(folder)) {
    for (const char* name : {"data.json", "test_data_set_0"}) checkReplaceable(name);
    isNew_ = fs::create_directories(folder);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
    if (isNew_) fs::remove(folder_, ignored);  // Only if it is still empty.
  }

  const fs::path& path() const { return path_; }

  // A model that lies in the folder stays as it is, and so does its external data.
  void publish(const fs::path& model) {
    std::error_code absent;
    const bool holdsModel = fs::equivalent(model.parent_path(), folder_, absent);
    std::set<std::string> moved;
    std::set<std::string> written;
    for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
      const std::string name = entry.path().filename();
      const bool isData = name == "data.json" || name == "test_data_set_0" || name == "nodes";
      const bool isModel = name == "model.onnx" || name == "model.mir";
      if (isModel ? fs::equivalent(model, folder_ / name, absent) : holdsModel && !isData) {
        if (earlier_.erase(name) > 0) written.insert(name);
        continue;
      }
      checkReplaceable(name);
      moved.insert(name);
      written.insert(name);
    }
    Json settings = Json::parse(mapFile(path_ / "data.json").bytes);
    settings[kWritten] = written;
    writeSettings(path_, settings);
    for (const std::string& name : earlier_) fs::remove_all(folder_ / name);
    for (const std::string& name : moved) fs::rename(path_ / name, folder_ / name);
  }

 private:
  void checkReplaceable(const std::string& name) const {
    if (fs::exists(folder_ / name) && !earlier_.contains(name))
      fail("{} exists and is not from an earlier golden; choose another folder",
           (folder_ / name).string());
  }

  fs::path folder_;
  fs::path path_;
  std::set<std::string> earlier_;
  bool isNew_ = false;
};

}  // namespace

Golden writeGolden(const ModelSource& model, std::span<const Tensor> inputs, const fs::path& folder,
                   const GoldenOptions& options) try {
  Draft draft(folder);
  Golden golden = writeCase(model, inputs, draft.path(), options);
  if (options.perNode)
    golden.nodeCases = writeNodeCases(model, inputs, draft.path() / "nodes", options);
  draft.publish(fs::absolute(model.path()));
  return golden;
} catch (const fs::filesystem_error& error) {
  fail("can't write {}: {}", folder.string(), error.code().message());
}

}  // namespace mir
