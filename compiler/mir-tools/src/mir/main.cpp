#include "commands.h"

int main(int argc, char** argv) {
  using namespace mir::tools;
  Tool tool = {
      "mir",
      "Inspect, run and test a model: ONNX, or MIR's own forms.",
      "Examples:\n"
      "  mir info model.onnx\n"
      "  mir run model.onnx -i input_ids=ids.npy -i attention_mask=mask.npy --outputs out\n"
      "  mir golden model.onnx -o goldens && mir test goldens\n"
      "  mir bench model.onnx --dim batch=1 --dim sequence=128 --threads 1",
      {}};
  tool.commands.push_back({"info",
                           "List the inputs, outputs, operations and all that is unsupported",
                           makeInfoCommand()});
  tool.commands.push_back({"run", "Run the model once and write its outputs", makeRunCommand()});
  tool.commands.push_back(
      {"plan", "List the kernels that will run, and the memory they need", makePlanCommand()});
  tool.commands.push_back({"test", "Run folders of ONNX test data and compare", makeTestCommand()});
  tool.commands.push_back(
      {"golden", "Write such a folder from the interpreter", makeGoldenCommand()});
  tool.commands.push_back(
      {"verify", "Check each pass and kernel against the interpreter", makeVerifyCommand()});
  tool.commands.push_back(
      {"bench", "Measure load time, latency and peak memory", makeBenchCommand()});
  tool.commands.push_back(
      {"profile", "Time each kernel, against this machine's limit", makeProfileCommand()});
  tool.commands.push_back(
      {"ops", "List the supported operators, versions and types", makeOpsCommand()});
  return runTool(tool, argc, argv);
}
