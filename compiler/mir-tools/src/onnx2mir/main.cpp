#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "common/census.h"
#include "common/model_options.h"
#include "mir/conversion.h"
#include "mir/dot.h"
#include "mir/ir/walks.h"
#include "mir/loading.h"
#include "mir/model_files.h"
#include "mir/onnx/exporter.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/support/read_guard.h"
#include "mir/support/spill.h"
#include "mir/text.h"
#include "onnx2mir/progress.h"

namespace mir::tools {
namespace {

namespace fs = std::filesystem;

std::string commonestKinds(const Census& census) {
  constexpr size_t kMostNamed = 5;
  std::vector<std::pair<std::string, size_t>> kinds(census.workByKind.begin(),
                                                    census.workByKind.end());
  std::stable_sort(kinds.begin(), kinds.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  std::string text;
  for (size_t i = 0; i < std::min(kinds.size(), kMostNamed); ++i)
    text += fmt::format("{}{} {}", i > 0 ? ", " : ", with ", kinds[i].second, kinds[i].first);
  return text;
}

std::string dynamicDimensions(const Graph& graph) {
  const std::set<std::string> symbols = inputSymbolsOf(graph);
  return symbols.empty() ? "none" : quoteAll(std::vector(symbols.begin(), symbols.end()));
}

class ConvertCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model: ONNX, .mir or text");
    arguments.option("-o,--output", output_,
                     "The file to write, or - for standard output (default: MODEL.mir or "
                     "MODEL.opt.onnx, and standard output for text and dot)");
    arguments.option("--emit", emit_,
                     "The form to write (default: by the output's extension, or else mir)",
                     {"mir", "text", "dot", "onnx"});
    arguments.flag("--standard-ops", standardOnly_,
                   "With --emit onnx, use no com.microsoft operator");
    arguments.flag("--expand-weights", expandsWeights_,
                   "Store weights as they are used, as after a Cast or DequantizeLinear: a larger "
                   "file that starts sooner");
    arguments.option("--precision", precision_, "Quantise a float model's weights",
                     {"f32", "int8", "int4"});
    arguments.flag("-q,--quiet", isQuiet_, "Print no progress and no summary");
    load_.declare(arguments);
  }

  int run() override {
    chooseOutput();
    const std::string summary = convert();
    if (!isQuiet_ && output_ != "-") std::cerr << summary;
    return kDone;
  }

 private:
  void chooseOutput() {
    if (emit_.empty()) {
      const std::map<fs::path, std::string> forms = {
          {".txt", "text"}, {".dot", "dot"}, {".gv", "dot"}, {".onnx", "onnx"}};
      const auto form = forms.find(fs::path(output_).extension());
      emit_ = form != forms.end() ? form->second : "mir";
    }
    if (standardOnly_ && emit_ != "onnx") fail("--standard-ops applies only to --emit onnx");
    const bool isReadable = emit_ == "text" || emit_ == "dot";
    if (output_.empty() && isReadable) {
      output_ = "-";
    } else if (output_.empty()) {
      const char* extension = emit_ == "mir" ? ".mir" : ".opt.onnx";
      output_ = fs::path(model_).replace_extension(extension).string();
    }
    if (output_ == "-" && !isReadable && isatty(STDOUT_FILENO) != 0)
      fail("the {} form is binary, and standard output is a terminal; give -o FILE", emit_);
    if (output_ == "-") return;
    protectModelFiles(model_);
    ReadGuard::checkOutput(output_);
  }

  // Returns the summary.
  std::string convert() const {
    LoadOptions options = load_.options(precision_);
    if (!expandsWeights_) options.disabledPasses.emplace_back("expand-weights");
    std::vector<Rule> rules = rulesFor(options);
    Progress progress(!isQuiet_ && !options.explain && output_ != "-");
    const SpillFolder spill(output_ == "-" ? fs::path("/var/tmp")
                                           : fs::absolute(output_).parent_path());
    progress.begin("Step 1 of 3: reading the model");
    OpenModel model(model_);
    Graph graph;
    try {
      graph = model.graph(options.import);
    } catch (const onnx::InputsNeeded& needed) {
      return convertSource(model, options, needed);
    }
    model.releaseParse();
    const Census before(graph);
    progress.begin(fmt::format("Step 2 of 3: optimising {} operations", before.operations));
    withErrorContext([&] { return model_; }, [&] { runPasses(graph, std::move(rules), options); });
    const Census after(graph);
    const std::string weights = humanBytes(static_cast<double>(after.weightBytes));
    progress.begin(fmt::format("Step 3 of 3: writing {} of weights", weights));
    write(model, graph, options);
    return fmt::format("Wrote {}\n  Operations: {} -> {}{}\n  Weights:    {}\n  Dynamic:    {}\n",
                       output_, before.operations, after.operations, commonestKinds(after), weights,
                       dynamicDimensions(graph));
  }

  // For a model that no one graph serves.
  std::string convertSource(const OpenModel& model, const LoadOptions& options,
                            const onnx::InputsNeeded& needed) const {
    if (emit_ != "mir")
      fail("{}. No one graph serves every input, so it can only be written as .mir", needed.what());
    if (!options.quantize.empty() || options.skipPadding)
      fail("{}. No one graph serves every input, so give {} when it is run", needed.what(),
           options.skipPadding ? "--skip-padding" : "--precision");
    writeMir(model, nullptr, options);
    return fmt::format(
        "Wrote {}\n  Its structure depends on its inputs, so it is compiled when they are known:\n "
        " {}\n",
        output_, needed.what());
  }

  void write(const OpenModel& model, const Graph& graph, const LoadOptions& options) const {
    if (emit_ == "mir") {
      writeMir(model, &graph, options);
    } else if (emit_ == "onnx") {
      writeOnnx(model, graph);
    } else if (emit_ == "text") {
      writeOutput([&](std::ostream& out) { printText(graph, out); });
    } else {
      writeOutput([&](std::ostream& out) { printDot(graph, out); });
    }
  }

  void writeOutput(const std::function<void(std::ostream&)>& print) const {
    if (output_ == "-") {
      print(std::cout);
    } else {
      writeFileAtomically(output_, print);
    }
  }

  void writeMir(const OpenModel& model, const Graph* graph, const LoadOptions& options) const {
    const std::vector<Part> parts = withErrorContext(
        [&] { return model_; }, [&] { return convertedParts(model, graph, options); });
    writeOutput([&](std::ostream& out) { writeParts(parts, out); });
  }

  void writeOnnx(const OpenModel& model, const Graph& graph) const {
    onnx::ExportOptions options = {.standardOnly = standardOnly_};
    if (model.declarations() != nullptr)
      options.metadata = model.declarations()->description().metadata;
    withErrorContext([&] { return model_; }, [&] { exportOnnx(graph, options); });
  }

  void exportOnnx(const Graph& graph, const onnx::ExportOptions& options) const {
    if (output_ == "-") {
      onnx::exportModel(graph, std::cout, options);
    } else {
      onnx::exportModel(graph, fs::path(output_), options);
    }
  }

  std::string model_;
  std::string output_;
  std::string emit_;
  std::string precision_;
  bool standardOnly_ = false;
  bool expandsWeights_ = false;
  bool isQuiet_ = false;
  LoadFlags load_;
};

}  // namespace
}  // namespace mir::tools

int main(int argc, char** argv) {
  using namespace mir::tools;
  Tool tool = {"onnx2mir",
               "Optimise an ONNX model, and write it as MIR, as a drawing, or as ONNX again.",
               "Examples:\n"
               "  onnx2mir model.onnx                          # writes model.mir\n"
               "  onnx2mir model.onnx --dim batch=1 -o one.mir\n"
               "  onnx2mir model.onnx --precision int8         # a quarter of the size\n"
               "  onnx2mir model.onnx --emit text --explain\n"
               "  onnx2mir model.onnx --emit dot | dot -Tsvg > model.svg\n"
               "  onnx2mir model.onnx --emit onnx --standard-ops -o portable.onnx",
               {}};
  tool.commands.push_back({"", "", std::make_unique<ConvertCommand>()});
  return runTool(tool, argc, argv);
}
