// What lies under a Session: Program, Context, Plan and Decoder, without mir::loader.

#include <mir/binary.h>
#include <mir/cpu_backend.h>
#include <mir/cuda_backend.h>
#include <mir/decoder.h>
#include <mir/interpreter.h>
#include <mir/passes.h>
#include <mir/plan.h>
#include <mir/program.h>
#include <mir/text.h>

#include <fstream>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <thread>
#include <utility>

#include "decoding.h"
#include "goldens.h"

namespace app {

class DecliningBackend : public Backend {
 public:
  std::string_view name() const override { return "declining"; }
  std::unique_ptr<Kernel> compile(const Step& /*step*/, const Plan& /*plan*/) const override {
    return nullptr;
  }
};

Graph optimisedGraph(const std::string& name) {
  Graph graph = mir::onnx::importModel(goldenModel(name));
  optimize(graph, standardRules(evaluateOp));
  return graph;
}

Program cpuProgram(const std::string& name, const CpuOptions& options = {}) {
  return Program(optimisedGraph(name), createCpuBackend(options), evaluateOp);
}

bool passesGolden(const Program& program, const std::string& name, double tolerance = 1e-4) {
  return haveSameValues(Context(program).run(goldenInputs(name)), goldenOutputs(name), tolerance);
}

CASE(programsPassTheGoldens) {
  for (const std::string& name : kGoldenNames) {
    CHECK(passesGolden(cpuProgram(name), name));
    const Program unoptimised(mir::onnx::importModel(goldenModel(name)), createCpuBackend(),
                              evaluateOp);
    CHECK(passesGolden(unoptimised, name));
  }
}

CASE(theCpuBackendTakesOptions) {
  CHECK(createCpuBackend()->name() == "cpu");
  for (const char* cap : {"portable", "avx2", "avx512"})
    CHECK(passesGolden(cpuProgram("encoder", {2, cap, CpuOptions::Precision::Full}), "encoder"));
  const CpuOptions rounded = {
      .threads = 1, .instructionSet = "", .precision = CpuOptions::Precision::BF16};
  CHECK(passesGolden(cpuProgram("encoder", rounded), "encoder", 0.1));
}

CASE(aGpuThatIsNotThereIsRefused) {
  using Precision = CudaOptions::Precision;
  constexpr int kAbsent = 1'000'000;
  for (const Precision precision : {Precision::Full, Precision::TF32, Precision::F16})
    CHECK_REFUSED(createCudaBackend({kAbsent, precision}));
  CHECK_REFUSED(createCudaBackend({.device = kAbsent, .precision = Precision::BF16}));
}

CASE(aContextBindsAndRuns) {
  const Program program = cpuProgram("affine");
  const Tensors inputs = affineInputs();
  Context context(program);
  const std::vector<Extents>& shapes = context.bind(inputs);
  CHECK(shapes == std::vector<Extents>{{2, 2}});

  std::vector<float> memory(4, -1);
  Tensors outputs = {Tensor::borrow(ElementType::F32, shapes[0], memory.data())};
  context.run(inputs, outputs);
  CHECK(memory == std::vector<float>{0, 23, 7.5, 0});

  const Tensors kept = context.run(inputs);
  const Tensors oneRow = {f32Tensor({1, 3}, {0, 1, 0})};
  for (int run = 0; run < 3; ++run) CHECK(hasValues(context.run(oneRow)[0], {1, 2}, {3.5, 3}));
  CHECK(context.run(Tensors{Tensor(ElementType::F32, {0, 3})})[0].shape() == Extents{0, 2});
  context.releaseMemory();
  CHECK(haveSameValues(kept, affineOutputs()));

  Context moved = std::move(context);
  CHECK(haveSameValues(moved.run(inputs), affineOutputs()));
  CHECK_REFUSED(moved.bind(Tensors{Tensor(ElementType::F32, {2, 4})}));
  CHECK_REFUSED(moved.run(oneRow, outputs));
  moved = Context(program);
  CHECK(haveSameValues(moved.run(inputs), affineOutputs()));
}

CASE(threadsShareAProgram) {
  const Program program = cpuProgram("encoder");
  bool otherPasses = false;
  std::thread other(
      [copy = program, &otherPasses] { otherPasses = passesGolden(copy, "encoder"); });
  const bool thisPasses = passesGolden(program, "encoder");
  other.join();
  CHECK(thisPasses && otherPasses);
}

// The model's nodes that the steps came from, those of bodies included.
void collectSources(const Program& program, std::set<std::string>& sources) {
  const std::vector<Step>& steps = program.plan().steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const std::string& kind = step.kind;
    const Operation* origin = step.origin;
    CHECK(origin != nullptr && !kind.empty() && !step.results.empty());
    if (nameOf(step.op) == nameOf(origin->op())) CHECK(kind == nameOf(step.op) || kind == "Copy");
    sources.insert(origin->sources().begin(), origin->sources().end());

    const std::vector<Program>& bodies = program.bodies(i);
    CHECK(bodies.size() == bodiesOf(step.op).size());
    for (const Program& body : bodies) collectSources(body, sources);
  }
}

CASE(stepsNameTheirNodes) {
  std::set<std::string> sources;
  for (const std::string& name : kGoldenNames) collectSources(cpuProgram(name), sources);
  for (const char* node : {"make_product", "make_weights", "make_convolved", "make_looped"})
    CHECK(sources.contains(node));
}

CASE(aPlanDescribesItsMemory) {
  const Program program = cpuProgram("encoder");
  const Plan& plan = program.plan();
  const Bindings bindings = bindInputs(program.graph(), goldenInputs("encoder"));
  CHECK(plan.arenaBytes().evaluate(bindings) >= 0);
  for (const Step& step : plan.steps) {
    const View& view = step.results[0];
    const BoundView bound = bindView(view, bindings);
    const Extents shape = mir::evaluate(view.type.shape, bindings);
    CHECK(bound.data == nullptr && bound.element == view.type.element);
    CHECK(bound.rank == view.type.rank() && bound.size() == elementCount(shape));
    CHECK(Extents(bound.shape.begin(), bound.shape.begin() + bound.rank) == shape);
    CHECK(plan.constantBehind(view) == nullptr);
  }
}

CASE(aViewKnowsItsOrder) {
  const Dim n = Dim::symbol("n");
  const View columns = {4, {ElementType::F32, {3, n}}, 0, {1, 3}};
  CHECK(columns.buffer == 4 && columns.offset == 0 && columns.strides[1] == 3);
  CHECK(columns.order() == Axes{1, 0});
  CHECK(columns.isDense({1, 0}) && !columns.isDense({0, 1}));
}

// As a debugger would: each step's results are what the interpreter makes of its operands.
void runAndCheckStep(const ObservedStep& observed) {
  const Step& step = observed.step();
  CHECK(&step == &observed.plan.steps[observed.index]);
  if (!bodiesOf(step.op).empty()) return observed.run();

  Tensors operands;
  for (const View& view : step.operands) operands.push_back(observed.read(view));
  const Tensors want = evaluateOp(substitute(step.op, observed.bindings), operands);
  observed.run();
  Tensors got;
  for (const View& view : step.results) got.push_back(observed.read(view));
  CHECK(haveSameValues(got, want));
}

CASE(anObserverSeesEachStepInTurn) {
  for (const std::string& name : kGoldenNames) {
    const Program program = cpuProgram(name);
    size_t seen = 0;
    size_t seenInBodies = 0;
    const Observer observer = [&](const ObservedStep& observed) {
      if (&observed.plan == &program.plan()) {
        CHECK(observed.index == seen);
        CHECK(observed.isFallback == program.isFallback(seen));
        ++seen;
      } else {
        ++seenInBodies;
      }
      runAndCheckStep(observed);
    };
    Context context(program);
    CHECK(haveSameValues(context.observe(goldenInputs(name), observer), goldenOutputs(name)));
    CHECK(haveSameValues(context.run(goldenInputs(name)), goldenOutputs(name)));
    CHECK(seen > 0 && seen == program.plan().steps.size());
    if (name == "control") CHECK(seenInBodies > 0);
  }
}

CASE(anObserverSeesTheBindingsByName) {
  const Program program = cpuProgram("encoder");
  int64_t sequence = 0;
  Context(program).observe(goldenInputs("encoder"), [&](const ObservedStep& observed) {
    for (const auto& [name, value] : observed.bindings) {
      if (name == "sequence") sequence = value;
    }
    observed.run();
  });
  CHECK(sequence == 7);
}

int fallbackCalls = 0;

Tensors countingFallback(const Op& op, std::span<const Tensor> operands) {
  ++fallbackCalls;
  return evaluateOp(op, operands);
}

CASE(declinedStepsGoToTheFallback) {
  const auto backend = std::make_shared<DecliningBackend>();
  const Program program(optimisedGraph("encoder"), backend, countingFallback);
  for (size_t i = 0; i < program.plan().steps.size(); ++i) CHECK(program.isFallback(i));
  CHECK(passesGolden(program, "encoder"));
  CHECK(fallbackCalls > 0);
}

CASE(aProgramsGraphRunsAnywhere) {
  for (const std::string& name : kGoldenNames) {
    const Program program = cpuProgram(name);
    CHECK(passesGolden(program, name));
    const Graph& graph = program.graph();
    CHECK(haveSameValues(interpret(graph, goldenInputs(name)), goldenOutputs(name)));

    const std::string path = "programs-" + name + ".mir";
    std::ofstream file(path, std::ios::binary);
    writeBinary(graph, file);
    file.close();
    const auto declining = std::make_shared<DecliningBackend>();
    CHECK(passesGolden(Program(readBinary(path), declining, evaluateOp), name));
    CHECK(passesGolden(Program(parseText(toText(graph)), createCpuBackend(), evaluateOp), name));
  }
}

CASE(aDecoderKeepsItsCaches) {
  checkDecoding(optimisedGraph("decoder"), createCpuBackend());
  checkDecoding(readBinary("files/decoder.mir"), createCpuBackend());
}

}  // namespace app

int main() { return app::runCases(); }
