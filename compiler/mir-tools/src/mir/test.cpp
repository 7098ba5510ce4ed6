#include <algorithm>
#include <iostream>

#include "clock.h"
#include "commands.h"
#include "common/model_options.h"
#include "common/tensor_files.h"
#include "markup.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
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

// They lie as the expected ones do under `root`. A lone data set needs no folder of its own.
std::vector<Tensor> readSavedOutputs(const fs::path& root, const TestCase& test,
                                     const fs::path& dataSet) {
  const bool isNested = test.dataSets().size() > 1 || fs::is_directory(root / dataSet.filename());
  const fs::path folder = isNested ? root / dataSet.filename() : root;
  std::vector<Tensor> outputs;
  for (const std::string& name : test.signature().outputs) {
    const size_t i = outputs.size();
    const std::array<fs::path, 3> files = {folder / fmt::format("output_{}.pb", i),
                                           folder / fmt::format("output_{}.npy", i),
                                           folder / (fileNameFor(name) + ".npy")};
    const auto* file = std::find_if(files.begin(), files.end(),
                                    [](const fs::path& path) { return fs::exists(path); });
    if (file == files.end()) {
      fail("{} has no output_{}.pb or {} for output {}", folder.string(), i,
           files[2].filename().string(), quote(name));
    }
    outputs.push_back(readTensorFile(*file, test.signature().outputTypes[i]));
  }
  return outputs;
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
    std::optional<Session> session;
    if (savedOutputs_.empty()) session.emplace(test.model(), backend_, load_.options());
    for (const fs::path& dataSet : test.dataSets()) {
      const std::vector<Tensor> outputs =
          session ? session->run(readInputFolder(dataSet, *session))
                  : readSavedOutputs(savedFolderOf(test), test, dataSet);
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
