// What a Program does with a backend: its lowering, its kernels' turn to bind, and its weights.

#include "mir/builder.h"
#include "mir/cpu_backend.h"
#include "mir/interpreter.h"
#include "mir/ir/quantization.h"
#include "mir/partial_backend.h"
#include "mir/program.h"
#include "mir/runtime/packed_weights.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

using testing::ElementsAre;

using Claim = std::function<std::unique_ptr<Kernel>(const Step&, const Plan&)>;

class TestBackend : public PartialBackend {
 public:
  explicit TestBackend(Claim claim, std::vector<Rule> rules = {})
      : PartialBackend(createCpuBackend({.threads = 1})),
        claim_(std::move(claim)),
        rules_(std::move(rules)) {}

  std::string_view name() const override { return "test"; }
  std::vector<Rule> loweringRules() const override { return rules_; }
  std::unique_ptr<Kernel> claim(const Step& step, const Plan& plan) const override {
    return claim_ ? claim_(step, plan) : nullptr;
  }

 private:
  Claim claim_;
  std::vector<Rule> rules_;
};

struct ByHalves : BackendAlgorithm {
  std::string name() const override { return "by-halves"; }
};

// Silu(x)  ->  x * Sigmoid(x)
Rewrite lowerSilu(Operation& root) {
  if (!root.is(Function::Silu)) return noMatch();
  const Value sigmoid = apply(Function::Sigmoid, {root.operand(0)});
  sigmoid.producer().setAlgorithm(std::make_shared<ByHalves>());
  return replaced(root, root.operand(0) * sigmoid);
}

Program lowered(const Graph& graph) {
  const auto backend =
      std::make_shared<TestBackend>(nullptr, std::vector<Rule>{{"lower-silu", 0, lowerSilu}});
  return {graph.clone(), backend, evaluateOp};
}

std::vector<std::string> stepsOf(const Program& program) {
  std::vector<std::string> steps;
  for (const Step& step : program.plan().steps) {
    const BackendAlgorithm* algorithm = step.origin->algorithm();
    steps.push_back(algorithm != nullptr ? step.kind + " " + algorithm->name() : step.kind);
  }
  return steps;
}

TEST(Lowering, ChangesThePlanAndLeavesTheGraphPortable) {
  const Graph graph = graphOf("input %x: f32[5]\n%y = Silu %x from \"swish\"");
  const Program program = lowered(graph);
  EXPECT_THAT(stepsOf(program), ElementsAre("Sigmoid by-halves", "Mul"));
  EXPECT_THAT(program.plan().steps[0].origin->sources(), ElementsAre("swish"));
  EXPECT_EQ(toText(program.graph()), toText(graph));
  const std::vector<Tensor> inputs = randomInputs(graph);
  expectAgreement(Context(program).run(inputs), interpret(graph, inputs));
}

TEST(Lowering, CopiesNothingIfNoRuleFires) {
  const Program program = lowered(graphOf("input %x: f32[5]\n%y = Neg %x"));
  EXPECT_EQ(&program.plan().steps[0].origin->graph(), &program.graph());
}

TEST(Lowering, ReachesIntoBodies) {
  Graph graph;
  const Body body = std::make_shared<Graph>(graphOf("input %x: f32[5]\n%y = Silu %x"));
  const Value rows = graph.addInput("rows", {ElementType::F32, {3, 5}});
  graph.addOutput("y", graph.add(ops::Scan{.body = body}, {rows}));
  const Program program = lowered(graph);
  EXPECT_THAT(stepsOf(program.bodies(0).at(0)), ElementsAre("Sigmoid by-halves", "Mul"));
  EXPECT_EQ(toText(program.graph()), toText(graph));
  const std::vector<Tensor> inputs = randomInputs(graph);
  expectAgreement(Context(program).run(inputs), interpret(graph, inputs));
}

TEST(Lowering, GivesABackendThatKnowsNoQuantisationPlainOperations) {
  struct OlderBackend : Backend {
    std::string_view name() const override { return "older"; }
    std::unique_ptr<Kernel> compile(const Step& step, const Plan& /*plan*/) const override {
      EXPECT_FALSE(callsQuantization(step.op));
      EXPECT_THAT(step.kind, testing::Not(testing::StartsWith("Integer")));
      return nullptr;
    }
  };
  const Graph graph = graphOf(R"(
    input %x: f32[2, 3, 8]
    %q = Quantize %x, f32(0.01), i8(-4)
    %c = IntegerConv %q, random u8[5, 3, 2], i8(-4), random u8[5, 1] {strides = [1], dilations = [1], pads_before = [1], pads_after = [0], epilogue = Quantize(f32($0), f32(8), u8(9))}
    %y = IntegerProduct %c, random i8[8, 6], u8(9), random i8[6] {epilogue = Dequantize($0, f32(0.5), i32(0))})");
  const Program program(graph.clone(), std::make_shared<OlderBackend>(), evaluateOp);
  const std::vector<Tensor> inputs = randomInputs(graph);
  expectAgreement(Context(program).run(inputs), interpret(graph, inputs), {0, 0});
}

// Fills its result with the length that it was bound for, by way of the workspace.
class LengthKernel : public Kernel {
 public:
  explicit LengthKernel(std::vector<int64_t>& binds, bool dependsOnViewsAlone = false)
      : binds_(binds), dependsOnViewsAlone_(dependsOnViewsAlone) {}

  std::unique_ptr<BoundKernel> bind(const Launch& launch) const override {
    const int64_t length = launch.results[0].shape[0];
    if (length == 13) throw Error("13 won't do");
    binds_.push_back(length);
    return std::make_unique<Bound>(launch.results[0], dependsOnViewsAlone_);
  }
  void run(const Launch& /*launch*/) const override { ADD_FAILURE() << "it was not bound"; }

 private:
  struct Bound : BoundKernel {
    Bound(const BoundView& view, bool isKept)
        : result(view), length(view.shape[0]), isKept(isKept) {}

    bool dependsOnViewsAlone() const override { return isKept; }
    size_t workspaceBytes() const override { return length * sizeof(float); }
    void run(const Launch& launch) override {
      auto* staged = reinterpret_cast<float*>(launch.workspace);
      std::fill_n(staged, length, static_cast<float>(length));
      std::copy_n(staged, length, reinterpret_cast<float*>(result.data));
    }

    const BoundView& result;
    int64_t length;
    bool isKept;
  };

  std::vector<int64_t>& binds_;
  bool dependsOnViewsAlone_;
};

class KernelBinding : public testing::Test {
 protected:
  static double firstResult(Context& context, int64_t length) {
    const Tensor x(ElementType::F32, {length});
    return context.run({&x, 1})[0].toReals().at(0);
  }

  std::vector<int64_t> binds_;
  Program program_ = {graphOf("input %x: f32[n]\n%y = Neg %x from \"negate\""),
                      std::make_shared<TestBackend>([this](const Step&, const Plan&) {
                        return std::make_unique<LengthKernel>(binds_);
                      }),
                      evaluateOp};
};

TEST_F(KernelBinding, HappensOnceForEachShapeOfEachContext) {
  Context first(program_);
  Context second(program_);
  EXPECT_EQ(firstResult(first, 3), 3);
  EXPECT_EQ(firstResult(second, 500), 500);
  EXPECT_EQ(firstResult(first, 3), 3);
  EXPECT_EQ(firstResult(first, 4), 4);
  EXPECT_THAT(binds_, ElementsAre(3, 500, 4));
}

TEST_F(KernelBinding, ARefusalNamesTheNodeAndLeavesTheContextUsable) {
  Context context(program_);
  EXPECT_EQ(firstResult(context, 3), 3);
  EXPECT_THAT([&] { firstResult(context, 13); }, refusesWith("node 'negate': 13 won't do"));
  EXPECT_EQ(firstResult(context, 3), 3);
}

TEST_F(KernelBinding, IsKeptWhileItsOwnViewsStayIfItAsks) {
  const auto backend = std::make_shared<TestBackend>([this](const Step&, const Plan&) {
    return std::make_unique<LengthKernel>(binds_, /*dependsOnViewsAlone=*/true);
  });
  Context context(Program(graphOf(R"(input %a: f32[m]
                                     input %b: f32[n]
                                     %x = Neg %a
                                     %y = Neg %b
                                     output "x" = %x
                                     output "y" = %y)"),
                          backend, evaluateOp));
  for (const int64_t n : {4, 5000, 6}) {
    const std::vector outputs =
        context.run(std::array{Tensor(ElementType::F32, {3}), Tensor(ElementType::F32, {n})});
    EXPECT_THAT(outputs[0].toReals(), ElementsAre(3, 3, 3));
    EXPECT_THAT(outputs[1].toReals(), testing::Each(n));
  }
  EXPECT_THAT(binds_, ElementsAre(3, 4, 5000, 6));
}

TEST(PackedWeights, AreMadeOnceForEachProgramAndGoWithIt) {
  const Graph graph = graphOf(R"(
    input %x: f32[2, 4]
    %w = Constant {value = random f32[4, 4]}
    %0 = FullyConnected %x, %w
    %y = FullyConnected %0, %w)");
  int packings = 0;
  std::vector<std::weak_ptr<const std::byte>> seen;
  const auto backend = std::make_shared<TestBackend>([&](const Step& step, const Plan& plan) {
    seen.push_back(packedWeights(plan, step.operands[1], "test", 64, [&](auto) { ++packings; }));
    return nullptr;
  });
  std::optional<Program> first = Program(graph.clone(), backend, evaluateOp);
  const Program second(graph.clone(), backend, evaluateOp);
  ASSERT_EQ(seen.size(), 4);
  EXPECT_EQ(packings, 2);
  EXPECT_EQ(seen[0].lock(), seen[1].lock());
  EXPECT_FALSE(seen[0].expired());
  first.reset();
  EXPECT_TRUE(seen[0].expired());
  EXPECT_FALSE(seen[2].expired());
}

}  // namespace
}  // namespace mir::test
