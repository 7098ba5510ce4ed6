#include <cmath>

#include "mir-cpu-backend/cpu_test.h"
#include "mir/interpreter.h"
#include "mir/plan/memory_plan.h"
#include "mir/runtime/compilation.h"

namespace mir::test {
namespace {

std::string convolution(std::string_view input, int inputs, int outputs, std::string_view pads,
                        std::string_view rest = "%y = Relu %c") {
  return fmt::format(R"(input %x: f32[{}]
                        %c = Conv %x, random f32[{}, {}, 3, 3] {{strides = [1, 1], dilations = [1, 1], {}}}
                        {})",
                     input, outputs, inputs, pads, rest);
}

constexpr std::string_view kSame = "pads_before = [1, 1], pads_after = [1, 1]";

bool usesWinograd(const std::string& text) {
  const Program program(graphOf(text), cpuBackends()[0].second, evaluateOp);
  const std::vector<Step>& steps = program.plan().steps;
  return std::any_of(steps.begin(), steps.end(),
                     [](const Step& step) { return algorithmOf(step) != nullptr; });
}

TEST(CpuWinograd, IsChosenOnlyWhereItPays) {
  EXPECT_TRUE(usesWinograd(convolution("1, 64, 56, 56", 64, 64, kSame)));
  EXPECT_FALSE(usesWinograd(convolution("1, 3, 56, 56", 3, 64, kSame)));
  EXPECT_FALSE(usesWinograd(convolution("1, 64, 2, 2", 64, 64, kSame)));
}

// The weights of the plan's step are packed once, so the rule must know that they are constant.
TEST(CpuWinograd, IsChosenForAViewOfAConstantAndNotForAnInput) {
  const auto withWeights = [](std::string_view weights) {
    return fmt::format(R"(input %x: f32[1, 24, 16, 16]
                          {}
                          %y = Conv %x, %w {{strides = [1, 1], dilations = [1, 1], {}}})",
                       weights, kSame);
  };
  const std::string view =
      withWeights("%w = Transpose random f32[3, 3, 24, 32] {perm = [3, 2, 0, 1]}");
  EXPECT_TRUE(usesWinograd(view));
  check(view, {{}}, kLongSums);
  EXPECT_FALSE(usesWinograd(withWeights("input %w: f32[32, 24, 3, 3]")));
}

// The two algorithms round differently, so equal bits would mean that the choice was ignored.
TEST(CpuWinograd, TheKernelFollowsTheChoice) {
  const Graph graph = graphOf(convolution("1, 24, 16, 16", 24, 24, kSame));
  const std::shared_ptr<const Backend>& backend = cpuBackends()[0].second;
  const std::vector<Tensor> inputs = randomInputs(graph);
  const Program direct = compileProgram(graph.clone(), backend, evaluateOp, {});
  const Program chosen(graph.clone(), backend, evaluateOp);
  EXPECT_FALSE(Context(direct).run(inputs) == Context(chosen).run(inputs));
  expectAgreement(Context(direct).run(inputs), Context(chosen).run(inputs), kLongSums);
}

TEST(CpuWinograd, AnySizeAndPadding) {
  std::vector<Bindings> all;
  for (const auto& [n, h, w] : {std::tuple(1, 3, 3), {2, 5, 10}, {0, 4, 4}, {1, 12, 7}})
    all.push_back(sizes({{"n", n}, {"h", h}, {"w", w}}));
  for (const std::string_view pads :
       {kSame, std::string_view("pads_before = [0, 3], pads_after = [2, 0]")}) {
    const std::string text = convolution("n, 19, h, w", 19, 37, pads);
    ASSERT_TRUE(usesWinograd(text));
    check(text, all, kLongSums);
  }
}

TEST(CpuWinograd, SeveralBlocksOfTiles) {
  const std::string text = convolution("3, 20, h, 36", 20, 21, kSame);
  ASSERT_TRUE(usesWinograd(text));
  check(text, {sizes({{"h", 30}})}, kLongSums);
}

TEST(CpuWinograd, SmallPicturesWithEveryKindOfEpilogue) {
  const std::string text = "input %gain: f32[1, 1, 6, 1]\ninput %residual: f32[1, 100, 6, 6]\n" +
                           convolution("1, 96, 6, 6", 96, 100, kSame, R"(
                             %d = Add %c, random f32[100, 1, 1]
                             %e = Add %d, %residual
                             %f = Mul %e, %gain
                             %y = Silu %f)");
  ASSERT_TRUE(usesWinograd(text));
  check(text, {{}}, kLongSums);
}

TEST(CpuWinograd, AnInfinityOrNaNReachesOnlyItsNeighbours) {
  const std::string text = convolution("1, 24, 16, 16", 24, 24, kSame, "%y = Neg %c");
  ASSERT_TRUE(usesWinograd(text));
  const Graph graph = graphOf(text);
  std::vector<std::vector<Tensor>> inputSets;
  for (const float value : {INFINITY, NAN}) {
    inputSets.push_back(randomInputs(graph));
    inputSets.back()[0].elements<float>()[5 * 16 + 6] = value;
  }
  checkOn(graph, inputSets, kLongSums);
}

}  // namespace
}  // namespace mir::test
