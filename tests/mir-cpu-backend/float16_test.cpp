// A float16 model keeps float32 between its nodes.

#include <cmath>

#include "mir-cpu-backend/cpu_test.h"
#include "mir/decoder.h"
#include "mir/interpreter.h"
#include "mir/partial_backend.h"

namespace mir::test {
namespace {

using enum ElementType;
using testing::ElementsAre;
using Tensors = std::vector<Tensor>;

constexpr Tolerance kOneRounding = {1e-3, 1e-4};

Tensor halves(Extents shape, std::initializer_list<double> values) {
  return reals(std::move(shape), values, F16);
}

void expectGives(std::string_view text, const Tensors& inputs, const Tensors& expected) {
  SCOPED_TRACE(std::string(text));
  for (const auto& [name, backend] : cpuBackends()) {
    SCOPED_TRACE(name);
    expectBackendGives(backend, graphOf(text), {inputs}, {expected}, kOneRounding);
  }
}

// The same model in float32, on the same numbers, rounded at its outputs.
void expectAsInFloat32(const std::string& text, double scale) {
  std::string wideText = text;
  for (size_t at = 0; (at = wideText.find("f16", at)) != std::string::npos;)
    wideText.replace(at, 3, "f32");
  Tensors inputs;
  Tensors wideInputs;
  for (const Tensor& random : randomInputs(graphOf(text))) {
    std::vector<double> values = random.toReals();
    for (double& value : values) value *= scale;
    inputs.push_back(Tensor::ofReals(F16, random.shape(), values));
    wideInputs.push_back(Tensor::ofReals(F32, random.shape(), inputs.back().toReals()));
  }
  const Tensor wide = interpret(graphOf(wideText), wideInputs)[0];
  const Tensor expected = Tensor::ofReals(F16, wide.shape(), wide.toReals());
  EXPECT_FALSE(compare(interpret(graphOf(text), inputs)[0], expected, kOneRounding).agrees())
      << "nothing overflows in " << text;
  expectGives(text, inputs, {expected});
}

std::vector<std::string> kindsOf(const Program& program) {
  std::vector<std::string> kinds;
  for (const Step& step : program.plan().steps) kinds.push_back(step.kind);
  return kinds;
}

Program compiled(std::string_view text, std::span<const Tie> ties = {}) {
  return {optimized(graphOf(text)), cpuBackends()[0].second, evaluateOp, ties};
}

TEST(CpuFloat16, ASumPastTheLargestFloat16Survives) {
  constexpr std::string_view kUnit = R"(input %x: f16[1, 2]
                                        %squares = Mul %x, %x
                                        %sum = Reduce %squares {kind = sum, axes = [1]}
                                        %length = Sqrt %sum
                                        %y = Div %x, %length)";
  const Tensors x = {halves({1, 2}, {300, 400})};
  expectGives(kUnit, x, {halves({1, 2}, {0.6, 0.8})});
  EXPECT_EQ(interpret(graphOf(kUnit), x)[0], halves({1, 2}, {0, 0}));
}

TEST(CpuFloat16, EachKernelPassesOnFloat32) {
  const std::string window =
      "strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]";
  const std::vector<std::string> steps = {
      "%big = FullyConnected %x, %x",
      "%big = Conv %x, %x {" + window + "}",
      "input %w: f16[4, 1, 3, 3]\n%s = Mul %x, %x\n%a = Abs %w\n%big = Conv %s, %a {groups = 4, " +
          window + "}",
      "%big = Reduce %x {kind = sum, axes = [0, 1]}",
      "%big = Cumulative %x {kind = sum, axis = 3}",
      "%big = Pool %x {kind = sum, kernel = [3, 3], extents = [9, 9], " + window + "}",
      "%s = Mul %x, %x\n%big = Transpose %s {perm = [3, 1, 2, 0]}",
      "%s = Mul %x, %x\n%big = Concat %x, %s, %x {axis = 2}",
      "%s = Mul %x, %x\n%i = Iota {extent = 3}\n%big = Gather %s, %i {axis = 2}",
      "%s = Mul %x, %x\n%i = Iota {extent = 3}\n%u = Gather %s, %i\n%big = Scatter %x, %u, %i",
      "%s = Mul %x, %x\n%big = Attention %x, %x, %s"};
  for (const std::string& step : steps) {
    expectAsInFloat32("input %x: f16[3, 4, 9, 9]\n" + step + R"(
                       %size = Abs %big
                       %most = Reduce %size {kind = max, axes = [0, 1, 2, 3]}
                       %y = Div %big, %most)",
                      60000);
  }
}

TEST(CpuFloat16, EachKernelRoundsAnOutputAsItStoresIt) {
  const std::string pool =
      "Pool %s {kind = mean, kernel = [4], extents = [6], strides = [1], dilations = [1], "
      "pads_before = [0], pads_after = [0]}";
  const std::vector<std::string> steps = {"Softmax %s {axis = 1}", "Norm %s",
                                          "Reduce %s {kind = mean, axes = [2]}",
                                          "Cumulative %s {kind = sum, axis = 1}", pool};
  for (const std::string& step : steps) {
    const std::string text =
        "input %x: f16[2, 5, 9]\ninput %z: f16[2, 5, 9]\n%s = Mul %x, %z\n%y = " + step;
    expectAsInFloat32(text, 400);
    EXPECT_THAT(kindsOf(compiled(text)), testing::Not(testing::Contains("Cast")));
  }
}

TEST(CpuFloat16, MaskedScoresPastTheLowestFloat16StillDiffer) {
  constexpr std::string_view kAttention = R"(input %q: f16[1, 1]
                                             input %k: f16[1, 2]
                                             input %mask: f16[1, 2]
                                             input %v: f16[2, 1]
                                             %scores = FullyConnected %q, %k
                                             %masked = Add %scores, %mask
                                             %weights = Softmax %masked {axis = 1}
                                             %y = FullyConnected %weights, %v)";
  expectGives(kAttention,
              {halves({1, 1}, {1}), halves({1, 2}, {-40, -41}), halves({1, 2}, {-65504, -65504}),
               halves({2, 1}, {1, 0})},
              {halves({1, 1}, {1 / (1 + std::exp(-1))})});
  EXPECT_THAT(kindsOf(compiled(kAttention)), ElementsAre("Attention"));
}

TEST(CpuFloat16, AnExplicitCastStillRounds) {
  expectGives(R"(input %x: f32[3]
                 %half = Cast %x {to = f16}
                 %y = Cast %half {to = f32})",
              {reals({3}, {1e5, 1e-9, 1})}, {reals({3}, {HUGE_VAL, 0, 1})});
  expectGives(R"(input %x: f16[2, 1]
                 %square = FullyConnected %x, %x {perm_b = [1, 0]}
                 %wide = Cast %square {to = f32}
                 %half = Cast %wide {to = f16}
                 %y = Sqrt %half)",
              {halves({2, 1}, {400, 4})}, {halves({2, 2}, {HUGE_VAL, 40, 40, 4})});
}

TEST(CpuFloat16, AnOutputIsRoundedButWhatFollowsFromItIsNot) {
  expectGives(R"(input %x: f16[1]
                 %square = Mul %x, %x
                 %root = Sqrt %square
                 %wide = Cast %square {to = f32}
                 output "square" = %square
                 output "root" = %root
                 output "wide" = %wide)",
              {halves({1}, {300})},
              {halves({1}, {HUGE_VAL}), halves({1}, {300}), reals({1}, {9e4})});
}

TEST(CpuFloat16, ConstantsThatOverflowAreNotFolded) {
  const Tensors x = {halves({2}, {3e4, 4e4})};
  expectGives(R"(input %x: f16[2]
                 %c = Constant {value = f16[2](300, 400)}
                 %square = Mul %c, %c
                 %root = Sqrt %square
                 %quotient = Div %c, %root
                 %y = Mul %x, %quotient)",
              x, x);
}

TEST(CpuFloat16, ABodyKeepsFloat32Too) {
  Graph graph;
  const Body body =
      std::make_shared<Graph>(graphOf("input %x: f16[1]\n%s = Mul %x, %x\n%y = Sqrt %s"));
  graph.addOutput("y", graph.add(ops::Scan{.body = body}, {graph.addInput("rows", {F16, {2, 1}})}));
  const Tensors rows = {halves({2, 1}, {300, 400})};
  expectBackendGives(cpuBackends()[0].second, graph, {rows}, {rows}, kOneRounding);
}

TEST(CpuFloat16, TheLongestRegionIsStillOneKernel) {
  const auto chainOf = [](int length) {
    std::string text = "input %x: f16[8]\n%0 = Mul %x, %x\n";
    for (int i = 1; i < length; ++i) text += fmt::format("%{} = Neg %{}\n", i, i - 1);
    return text + fmt::format("%y = Div %{}, %x", length - 1);
  };
  for (int length = 56; length < 68; ++length) {
    expectAsInFloat32(chainOf(length), 1000);
    EXPECT_LE(kindsOf(compiled(chainOf(length))).size(), 2);
  }
}

TEST(CpuFloat16, WeightsAreReadWhereTheyLie) {
  const Program program = compiled(R"(input %ids: i64[n]
                                      %rows = Gather random f16[100, 16], %ids
                                      %up = FullyConnected %rows, random f16[16, 32]
                                      %on = Relu %up
                                      %down = FullyConnected %on, random f16[32, 16]
                                      %y = Softmax %down {axis = 1})");
  EXPECT_THAT(kindsOf(program),
              ElementsAre("Gather", "FullyConnected", "FullyConnected", "Softmax"));
  std::vector<ElementType> weights;
  std::vector<ElementType> results;
  for (const Step& step : program.plan().steps) {
    results.push_back(step.results[0].type.element);
    for (const View& view : step.operands) {
      if (const Tensor* weight = program.plan().constantBehind(view))
        weights.push_back(weight->element());
    }
  }
  EXPECT_THAT(weights, ElementsAre(F16, F16, F16));
  EXPECT_THAT(results, ElementsAre(F16, F32, F32, F16));
}

TEST(CpuFloat16, ATiedCacheStaysFloat16AndIsNotCopied) {
  constexpr std::string_view kStep = R"(input %x: f16[new, 4]
                                        input %past: f16[old, 4]
                                        %h = Tanh %x
                                        %present = Concat %past, %h {axis = 0}
                                        %y = Attention %h, %present, %present
                                        output "y" = %y
                                        output "present" = %present)";
  const Program program = compiled(kStep, std::array{Tie{"present", "past"}});
  EXPECT_THAT(kindsOf(program), ElementsAre("Elementwise", "Concat", "Attention"));
  Decoder decoder(program);
  Tensor past(F16, {0, 4});
  for (const int64_t count : {5, 1, 20}) {
    const Tensor x = randomTensor(F16, {count, 4}, count);
    const Tensors want = interpret(graphOf(kStep), Tensors{x, past});
    expectAgreement({decoder.run({&x, 1})[0], decoder.cache(0)}, want, {2e-3, 1e-3});
    past = want[1];
  }
}

TEST(CpuFloat16, EachStepKeepsItsOwnNodes) {
  const Program program = compiled(R"(input %x: f16[4, 4]
                                      %a = FullyConnected %x, %x from "first"
                                      %b = Softmax %a {axis = 0} from "second"
                                      %y = Reduce %b {axes = [1]} from "third")");
  std::vector<std::string> nodes;
  for (const Step& step : program.plan().steps) nodes.push_back(step.origin->describe());
  EXPECT_THAT(nodes, ElementsAre("node 'first'", "node 'second'", "node 'third'"));
}

TEST(CpuFloat16, APartialBackendIsOfferedTheModelsOwnTypes) {
  struct Watcher : PartialBackend {
    using PartialBackend::PartialBackend;
    std::string_view name() const override { return "watcher"; }
    std::unique_ptr<Kernel> claim(const Step& step, const Plan& /*plan*/) const override {
      results.push_back(step.results[0].type.element);
      return nullptr;
    }
    mutable std::vector<ElementType> results;
  };
  const auto watcher = std::make_shared<Watcher>(cpuBackends()[0].second);
  const Program program(graphOf("input %x: f16[4]\n%s = Mul %x, %x\n%y = Norm %s"), watcher,
                        evaluateOp);
  EXPECT_THAT(watcher->results, ElementsAre(F16, F16));
}

}  // namespace
}  // namespace mir::test
