#include <iostream>

#include "commands.h"
#include "common/model_options.h"
#include "example_inputs.h"

namespace mir::tools {
namespace {

void print(const Golden::Output& output) {
  const auto& [name, type, tolerance, unstable, notFinite] = output;
  const std::string allowed =
      isFloat(type.element)
          ? fmt::format("rtol {}, atol {}", tolerance.relative, tolerance.absolute)
          : "exact";
  std::cout << fmt::format("output {}: {}, {}\n", quote(name), type.toString(), allowed);
  if (notFinite > 0)
    std::cerr << fmt::format(
        "warning: {} elements of {} are NaN or infinite; mir verify finds the first NaN\n",
        notFinite, quote(name));
  constexpr double kLoose = 0.1;
  if (tolerance.relative > kLoose && epsilonOf(type.element) < 1e-6)
    std::cerr << fmt::format(
        "warning: rounding moves {} so far that it tests little; try --per-node or other inputs\n",
        quote(name));
  if (unstable > 0)
    std::cerr << fmt::format(
        "warning: rounding alone can change {} elements of {} beyond any tolerance; try other "
        "inputs\n",
        unstable, quote(name));
}

class GoldenCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    arguments.option("-o,--output", folder_, "The folder to write");
    arguments.flag("--per-node", options_.perNode, "Also write a case for each node, under nodes/");
    inputs_.declare(arguments);
    load_.declareImport(arguments);
    declarePrecisionFlag(arguments, options_.precision);
  }

  int run() override {
    if (folder_.empty() || folder_ == "-") fail("-o must name the folder to write");
    const Session session = load_.openUnfused(model_);
    const std::vector<Tensor> inputs = inputs_.read(session, model_);
    options_.import = load_.options().import;
    const Golden golden = writeGolden(model_, inputs, folder_, options_);
    std::cout << describeInputs(session, inputs);
    for (const Golden::Output& output : golden.outputs) print(output);
    std::cout << fmt::format(
        "Wrote {}{}\n", folder_,
        options_.perNode ? fmt::format(", with {} cases of one node", golden.nodeCases) : "");
    return kDone;
  }

 private:
  std::string model_;
  std::string folder_;
  GoldenOptions options_;
  ExampleInputFlags inputs_;
  LoadFlags load_;
};

}  // namespace

std::unique_ptr<Command> makeGoldenCommand() { return std::make_unique<GoldenCommand>(); }

}  // namespace mir::tools
