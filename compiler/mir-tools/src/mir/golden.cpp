#include <iostream>

#include "commands.h"
#include "common/model_options.h"
#include "example_inputs.h"

namespace mir::tools {
namespace {

std::string describeCheck(const Golden::Output& output) {
  if (output.unstable > 0 && output.unstable == output.elements)
    return fmt::format("not checked: none of its {} elements has a tolerance", output.elements);
  std::string text = "exact";
  if (isFloat(output.type.element))
    text = fmt::format("rtol {}, atol {}", output.tolerance.relative, output.tolerance.absolute);
  if (output.unstable > 0)
    text += fmt::format(", but {} of {} elements are unchecked", output.unstable, output.elements);
  return text;
}

void warnOfUnstable(int64_t elements, const std::string& where) {
  if (elements == 0) return;
  std::cerr << fmt::format(
      "warning: rounding alone can change {} elements of {} beyond any tolerance; try other "
      "inputs\n",
      elements, where);
}

void print(const Golden::Output& output) {
  const std::string name = quote(output.name);
  std::cout << fmt::format("output {}: {}, {}\n", name, output.type.toString(),
                           describeCheck(output));
  if (output.notFinite > 0)
    std::cerr << fmt::format(
        "warning: {} elements of {} are NaN or infinite; mir verify finds the first NaN\n",
        output.notFinite, name);
  constexpr double kLoose = 0.1;
  const bool hasFullPrecision = epsilonOf(output.type.element) <= epsilonOf(ElementType::F32);
  if (output.tolerance.relative > kLoose && hasFullPrecision)
    std::cerr << fmt::format(
        "warning: rounding moves {} so far that it tests little; try --per-node or other inputs\n",
        name);
  warnOfUnstable(output.unstable, name);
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
    load_.feed(inputs_.fedInitializers(model_));
    if (folder_.empty() || folder_ == "-") fail("-o must name the folder to write");
    const Session session = load_.openUnfused(model_);
    const std::vector<Tensor> inputs = inputs_.read(session, model_);
    options_.import = load_.options().import;
    const Golden golden = writeGolden(model_, inputs, folder_, options_);
    std::cout << describeInputs(session, inputs);
    for (const Golden::Output& output : golden.outputs) print(output);
    warnOfUnstable(golden.unstableInNodeCases, "the cases of one node");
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
