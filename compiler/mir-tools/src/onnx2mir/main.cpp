#include <iostream>

#include "common/model_options.h"
#include "mir/support/files.h"
#include "mir/text.h"

namespace mir::tools {
namespace {

class ConvertCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    arguments.option("-o,--output", output_,
                     "The file to write, or - for standard output (the default)");
    arguments.option("--emit", emit_, "The form to write", {"text"});
    load_.declare(arguments);
  }

  int run() override {
    const Graph graph = load_.load(model_);
    const auto write = [&](std::ostream& out) { printText(graph, out); };
    output_ == "-" ? write(std::cout) : writeFileAtomically(output_, write);
    return kDone;
  }

 private:
  std::string model_;
  std::string output_ = "-";
  std::string emit_ = "text";
  LoadFlags load_;
};

}  // namespace
}  // namespace mir::tools

int main(int argc, char** argv) {
  using namespace mir::tools;
  Tool tool = {"onnx2mir",
               "Convert an ONNX model to MIR.",
               "Examples:\n"
               "  onnx2mir model.onnx --emit text --explain\n"
               "  onnx2mir model.onnx --emit text -O0 -o lowered.txt",
               {}};
  tool.commands.push_back({"", "", std::make_unique<ConvertCommand>()});
  return runTool(tool, argc, argv);
}
