#include <algorithm>

#include "common/json.h"
#include "common/model_options.h"
#include "common/tensor_files.h"
#include "mir/commands.h"
#include "mir/compare.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

namespace fs = std::filesystem;

template <class Iterator>
std::vector<fs::path> findSorted(const fs::path& folder, auto&& matches) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : Iterator(folder)) {
    if (matches(entry.path().filename().string())) found.push_back(entry.path());
  }
  std::sort(found.begin(), found.end());
  return found;
}

Tolerance toleranceOf(const fs::path& folder) {
  const fs::path path = folder / "data.json";
  const Tolerance usual;
  if (!fs::exists(path)) return usual;
  try {
    const Json settings = Json::parse(mapFile(path).bytes);
    return {settings.value("rtol", usual.relative), settings.value("atol", usual.absolute)};
  } catch (const Json::exception& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

class TestCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("FOLDER", folders_,
                     "Folders that hold model.onnx and test_data_set_N, at any depth");
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    std::vector<fs::path> models;
    for (const std::string& folder : folders_) {
      if (!fs::is_directory(folder)) fail("{} is not a folder", folder);
      const std::vector<fs::path> found = findSorted<fs::recursive_directory_iterator>(
          folder, [](const std::string& name) { return name == "model.onnx"; });
      if (found.empty()) fail("there is no model.onnx under {}", folder);
      models.insert(models.end(), found.begin(), found.end());
    }
    size_t failed = 0;
    size_t refused = 0;
    for (const fs::path& model : models) {
      try {
        const std::string problem = check(model);
        if (!problem.empty()) std::cout << "FAIL " << problem << '\n';
        failed += problem.empty() ? 0 : 1;
      } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        ++refused;
      }
    }
    std::cout << fmt::format("{} passed, {} failed{}\n", models.size() - failed - refused, failed,
                             refused > 0 ? fmt::format(", {} refused", refused) : "");
    if (failed > 0) return kComparisonFailed;
    return refused > 0 ? kRefused : kDone;
  }

 private:
  // The first difference, or "".
  std::string check(const fs::path& model) const {
    const fs::path folder = model.parent_path();
    const std::vector<fs::path> dataSets = findSorted<fs::directory_iterator>(
        folder, [](const std::string& name) { return name.starts_with("test_data_set_"); });
    if (dataSets.empty()) fail("{} has no test_data_set_N folder", folder.string());
    const Tolerance tolerance = toleranceOf(folder);
    const Session session = load_.open(model.string(), backend_);
    for (const fs::path& data : dataSets) {
      const std::vector<Tensor> outputs = session.run(readInputFolder(data, session));
      for (size_t i = 0; i < outputs.size(); ++i) {
        const std::string problem = describeDifference(
            outputs[i], readTensorFile(data / fmt::format("output_{}.pb", i), outputs[i].type()),
            tolerance);
        if (!problem.empty())
          return fmt::format("{}: output {}: {}", data.string(), quote(session.outputNames()[i]),
                             problem);
      }
    }
    return "";
  }

  std::vector<std::string> folders_;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makeTestCommand() { return std::make_unique<TestCommand>(); }

}  // namespace mir::tools
