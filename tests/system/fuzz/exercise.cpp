#include "exercise.h"

#include <sys/mman.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "mir/dot.h"
#include "mir/interpreter.h"
#include "mir/onnx/exporter.h"
#include "mir/ops/cost.h"
#include "mir/passes.h"
#include "mir/program.h"
#include "mir/support/format.h"
#include "mir/text.h"

namespace mir::fuzz {
namespace {

class DecliningBackend : public Backend {
 public:
  std::string_view name() const override { return "none"; }
  std::unique_ptr<Kernel> compile(const Step& /*step*/, const Plan& /*plan*/) const override {
    return nullptr;
  }
};

double workLeft = 0;

// A valid model may run for ever, which is no finding.
std::vector<Tensor> evaluateWithinBudget(const Op& op, std::span<const Tensor> operands) {
  constexpr double kWorkOfACall = 200;
  Graph graph;
  std::vector<Value> inputs;
  for (const Tensor& operand : operands) inputs.push_back(graph.addInput("", operand.type()));
  workLeft -= kWorkOfACall + workOf(graph.add(op, inputs).producer());
  if (workLeft < 0) fail("the run takes too long");
  return evaluateOp(op, operands);
}

Tensor exampleOf(const Type& type) {
  if (type.container == Container::None) {
    Extents shape;
    for (const Dim& extent : type.shape) shape.push_back(extent.constant().value_or(2));
    return fuzz::exampleOf(type.element, shape);
  }
  const bool holdsSequence = type.container == Container::OptionalSequence;
  const Type item = {type.element, {2}, holdsSequence ? Container::Sequence : Container::None};
  return Tensor::holding(type.container, type.element, {exampleOf(item)});
}

void run(const Graph& graph) {
  std::vector<Tensor> inputs;
  for (const NamedValue& input : graph.inputs()) inputs.push_back(exampleOf(input.value.type()));
  const Program program(graph.clone(), std::make_shared<DecliningBackend>(), evaluateWithinBudget);
  workLeft = 50'000;
  Context(program).run(inputs);
}

void requireTextToReadBack(const Graph& graph) {
  const std::string text = toText(graph);
  try {
    parseText(text);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    // The text is read in another order than it was built in, and may meet a limit that way.
    for (const char* limit : {"of memory", "overflows", "too complex"}) {
      if (cause.find(limit) != std::string_view::npos) throw;
    }
    throw std::logic_error(fmt::format("{}, in:\n{}", cause, text));
  }
}

}  // namespace

std::filesystem::path fileHolding(std::string_view bytes) {
  static const std::string kPath = fmt::format("/proc/self/fd/{}", memfd_create("input", 0));
  std::ofstream(kPath, std::ios::binary) << bytes;
  return kPath;
}

Tensor exampleOf(ElementType element, Extents shape) {
  constexpr int64_t kMostElements = 10'000;
  if (elementCount(shape) > kMostElements) fail("the input is too large to try");
  Extents values(elementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int64_t>((i + 1) % 3);
  return Tensor::ofIntegers(element, std::move(shape), values);
}

void exercise(Graph graph) {
  attempt([&] { run(graph); });
  optimize(graph, standardRules(evaluateOp));
  requireTextToReadBack(graph);
  attempt([&] { run(graph); });
  std::ostringstream out;
  printDot(graph, out);
  onnx::exportModel(graph, out);
}

}  // namespace mir::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  setenv("MIR_MEMORY_MIB", "4", 0);
  setenv("MIR_CACHE_DIR", "", 0);
  mir::fuzz::attempt([&] { mir::fuzz::feed({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
