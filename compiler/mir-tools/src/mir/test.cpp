#include <algorithm>
#include <iostream>

#include "clock.h"
#include "commands.h"
#include "common/model_options.h"
#include "common/npy.h"
#include "common/tensor_files.h"
#include "markup.h"
#include "mir/model_files.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/support/read_guard.h"
#include "mir/test_case.h"

namespace mir::tools {
namespace {

namespace fs = std::filesystem;

struct Outcome {
  fs::path folder;
  std::string failures;  // A line for each.
  std::string refusal;
  double seconds = 0;
};

// JUnit's `failure` or `error`, whose message is the first line of its text.
std::string problemElement(std::string_view tag, const std::string& text) {
  return fmt::format("<{0} message=\"{1}\">{2}</{0}>", tag,
                     escapeMarkup(text.substr(0, text.find('\n'))), escapeMarkup(text));
}

void writeJUnit(std::span<const Outcome> outcomes, size_t failed, size_t refused,
                std::ostream& out) {
  out << fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"mir test\" tests=\"{}\" failures=\"{}\" errors=\"{}\">\n",
      outcomes.size(), failed, refused);
  for (const auto& [folder, failures, refusal, seconds] : outcomes) {
    out << fmt::format("    <testcase classname=\"mir\" name=\"{}\" time=\"{:.3f}\">",
                       escapeMarkup(folder.string()), seconds);
    if (!failures.empty()) {
      out << problemElement("failure", failures);
    } else if (!refusal.empty()) {
      out << problemElement("error", refusal);
    }
    out << "</testcase>\n";
  }
  out << "  </testsuite>\n</testsuites>\n";
}

// A case that is refused, or only compared, has files that are never opened.
void protectCase(const fs::path& folder) {
  ReadGuard::protect(folder / "data.json");
  std::error_code unreadable;
  for (const fs::path& path : fs::directory_iterator(folder, unreadable)) {
    if (path.extension() == ".onnx" || path.filename() == "model.mir") protectModelFiles(path);
    if (!path.filename().string().starts_with("test_data_set_")) continue;
    for (const fs::path& file : fs::directory_iterator(path, unreadable)) {
      if (file.extension() == ".pb" || file.extension() == ".npy") ReadGuard::protect(file);
    }
  }
}

fs::path findSavedOutput(const fs::path& folder, const std::vector<std::string>& names, size_t i) {
  const auto byName = [&](const std::string& name) {
    return folder / (fileNameFor(name) + ".npy");
  };
  const auto isSavedByName = [&](const std::string& name) { return fs::exists(byName(name)); };
  if (fs::path proto = folder / fmt::format("output_{}.pb", i); fs::exists(proto)) return proto;
  // Keras calls its first output output_1, so a whole set of names counts for more than a number.
  if (std::all_of(names.begin(), names.end(), isSavedByName)) return byName(names[i]);
  if (fs::path array = folder / fmt::format("output_{}.npy", i); fs::exists(array)) return array;
  if (isSavedByName(names[i])) return byName(names[i]);
  fail("{} has no output_{}.pb or {} for output {}", folder.string(), i,
       byName(names[i]).filename().string(), quote(names[i]));
}

// They lie as the expected ones do under `root`. A lone data set needs no folder of its own.
std::vector<Tensor> readSavedOutputs(const fs::path& root, const TestCase& test,
                                     const fs::path& dataSet) {
  const bool isNested = test.dataSets().size() > 1 || fs::is_directory(root / dataSet.filename());
  const fs::path folder = isNested ? root / dataSet.filename() : root;
  std::vector<Tensor> outputs;
  for (const Type& declared : test.signature().outputTypes) {
    const size_t i = outputs.size();
    const fs::path file = findSavedOutput(folder, test.signature().outputs, i);
    Tensor output = readTensorFile(file, declared);
    if (file.extension() == ".npy") {
      // A model may leave an output's type out, so the expected tensor tells it.
      const Tensor want = readTensorFile(dataSet / fmt::format("output_{}.pb", i), declared);
      output = undoWidening(output, want.element());
    }
    outputs.push_back(std::move(output));
  }
  return outputs;
}

std::vector<Tensor> runOn(const Session& session, const fs::path& dataSet) {
  const RunOptions options = {.overrides = readOverrideFolder(dataSet, session.signature())};
  return session.run(readInputFolder(dataSet, session), options);
}

class TestCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("FOLDER", folders_,
                     "Folders that hold model.onnx and test_data_set_N, at any depth");
    arguments.option("--outputs", savedOutputs_,
                     "Run nothing, and compare the outputs in this folder");
    arguments.option("--junit", junit_, "Write a JUnit XML report to this file");
    arguments.option("--rtol", tolerance_.relative, "In place of each folder's relative tolerance");
    arguments.option("--atol", tolerance_.absolute, "In place of each folder's absolute tolerance");
    arguments.flag("-v,--verbose", isVerbose_, "Report the outputs that pass too");
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    if (!savedOutputs_.empty() && folders_.size() > 1) fail("--outputs goes with one FOLDER");
    std::vector<Outcome> outcomes;
    for (const std::string& root : folders_) {
      for (fs::path& folder : TestCase::find(root)) outcomes.push_back({std::move(folder)});
    }
    if (!junit_.empty()) {
      for (const Outcome& outcome : outcomes) protectCase(outcome.folder);
      ReadGuard::checkOutput(junit_);
    }
    size_t failed = 0;
    size_t refused = 0;
    for (Outcome& outcome : outcomes) {
      const Clock::time_point start = Clock::now();
      try {
        check(outcome);
      } catch (const Error& error) {
        outcome.refusal = error.what();
        std::cerr << "error: " << outcome.refusal << '\n';
      }
      outcome.seconds = secondsSince(start);
      if (!outcome.failures.empty()) {
        ++failed;
      } else if (!outcome.refusal.empty()) {
        ++refused;
      }
    }
    std::cout << fmt::format("{} passed, {} failed{}\n", outcomes.size() - failed - refused, failed,
                             refused > 0 ? fmt::format(", {} refused", refused) : "");
    if (!junit_.empty())
      writeFileAtomically(junit_,
                          [&](std::ostream& out) { writeJUnit(outcomes, failed, refused, out); });
    if (failed > 0) return kComparisonFailed;
    return refused > 0 ? kRefused : kDone;
  }

 private:
  void check(Outcome& outcome) const {
    TestCase test(outcome.folder);
    for (Tolerance& tolerance : test.tolerances()) {
      if (tolerance_.relative >= 0) tolerance.relative = tolerance_.relative;
      if (tolerance_.absolute >= 0) tolerance.absolute = tolerance_.absolute;
    }
    if (tolerance_.relative >= 0 || tolerance_.absolute >= 0)
      std::fill(test.meanErrors().begin(), test.meanErrors().end(), std::nullopt);
    std::optional<Session> session;
    if (savedOutputs_.empty()) session.emplace(test.model(), backend_, load_.options());
    for (const fs::path& dataSet : test.dataSets()) {
      const std::vector<Tensor> outputs =
          session ? runOn(*session, dataSet) : readSavedOutputs(savedFolderOf(test), test, dataSet);
      for (const OutputCheck& each : test.check(dataSet, outputs)) {
        const bool agrees = each.comparison.agrees();
        if (!agrees) outcome.failures += each.toString() + '\n';
        if (!agrees || isVerbose_)
          std::cout << (agrees ? "ok   " : "FAIL ") << each.toString() << '\n';
      }
    }
  }

  // A case lies under --outputs as it does under FOLDER.
  fs::path savedFolderOf(const TestCase& test) const {
    const fs::path relative = test.folder().lexically_relative(folders_[0]);
    return (savedOutputs_ / relative).lexically_normal();
  }

  std::vector<std::string> folders_;
  std::string savedOutputs_;
  std::string junit_;
  Tolerance tolerance_ = {.relative = -1, .absolute = -1};  // Negative unless it is given.
  bool isVerbose_ = false;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makeTestCommand() { return std::make_unique<TestCommand>(); }

}  // namespace mir::tools
