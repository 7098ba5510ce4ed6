#include <thread>

#include "mir/cpu_backend.h"
#include "mir/decoder.h"
#include "mir/interpreter.h"
#include "mir/plan/memory_plan.h"
#include "mir/program.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> stepsOf(std::string_view text, const Bindings& bindings = {}) {
  expectBackendAgrees(createCpuBackend(), text, {bindings});
  const Graph graph = graphOf(text);
  std::vector<std::string> kinds;
  for (const Step& step : makePlan(graph, LayoutPolicy()).steps) kinds.push_back(step.kind);
  return kinds;
}

TEST(Plan, ViewsAreFreeForOperandsAndResults) {
  EXPECT_THAT(stepsOf(R"(input %x: f32[b, s, 12]
                         %part = Slice %x {axis = 2, start = 4, extent = 8}
                         %split = Reshape %part {shape = [b, s, 2, 4]}
                         %heads = Transpose %split {perm = [0, 2, 1, 3]}
                         %o = Attention %heads, %heads, %heads
                         %back = Transpose %o {perm = [0, 2, 1, 3]}
                         %y = Reshape %back {shape = [b, s, 8]})",
                      sizes({{"b", 2}, {"s", 3}})),
              ElementsAre("Attention"));
}

TEST(Plan, CopiesWhatStridesCannotExpress) {
  EXPECT_THAT(stepsOf(R"(input %x: f32[3, 4]
                         %t = Transpose %x {perm = [1, 0]}
                         %r = Reshape %t {shape = [12]}
                         %y = Neg %r)"),
              ElementsAre("Copy", "Neg"));
}

TEST(Plan, AStepPastItsAxisOverflowsNoStride) {
  expectBackendAgrees(createCpuBackend(), R"(
      input %x: f32[n, 12]
      %first = Slice %x {axis = 0, extent = min(n, 1), step = 9223372036854775807}
      %last = Slice %x {axis = 0, start = n - 1, extent = min(n, 1), step = -9223372036854775807}
      %again = Slice %last {axis = 0, extent = min(n, 1), step = 4294967296}
      %y = Sub %first, %again)",
                      {sizes({{"n", 0}}), sizes({{"n", 1}}), sizes({{"n", 5}})});
}

TEST(Plan, ALongStepWithinItsAxisIsKept) {
  expectBackendAgrees(createCpuBackend(), R"(
      input %x: f32[n]
      %y = Slice %x {axis = 0, start = n - 1, extent = div(n + 69999, 70000), step = -70000})",
                      {sizes({{"n", 3}}), sizes({{"n", 70001}})});
}

TEST(Plan, EachOutputGetsItsOwnMemory) {
  EXPECT_THAT(stepsOf(R"(input %x: f32[4]
                         %y = Neg %x
                         %half = Slice %y {axis = 0, extent = 2}
                         output "half" = %half
                         output "y" = %y
                         output "again" = %y
                         output "x" = %x)"),
              ElementsAre("Neg", "Copy", "Copy", "Copy"));
}

TEST(Plan, AChainTakesTurnsWithTwoSlots) {
  const Graph graph =
      graphOf("input %x: f32[n]\n%a = Neg %x\n%b = Exp %a\n%c = Neg %b\n%d = Exp %c\n%y = Neg %d");
  EXPECT_EQ(makePlan(graph, LayoutPolicy()).arenaBytes(), 8 * Dim::symbol("n"));
}

constexpr std::string_view kLayer = R"(input %x: f32[n, 40]
                                       input %w: f32[40, 300]
                                       %p = FullyConnected %x, %w
                                       %y = Softmax %p {axis = 1})";

TEST(Program, ThreadsShareItThroughTheirOwnContexts) {
  const Graph graph = graphOf(kLayer);
  const Program program(graph.clone(), createCpuBackend({.threads = 2}), evaluateOp);
  std::vector<std::jthread> threads;
  for (int64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      Context context(program);
      for (int64_t run = 0; run < 10; ++run) {
        const std::vector<Tensor> inputs =
            randomInputs(graph, sizes({{"n", (thread + run) % 5 * 20}}));
        expectAgreement(context.run(inputs), interpret(graph, inputs));
        if (run == 5) context.releaseMemory();
      }
    });
  }
}

TEST(Program, RefusesAnOutputOfTheWrongShape) {
  const Graph graph = graphOf(kLayer);
  Context context(Program(graph.clone(), createCpuBackend(), evaluateOp));
  Tensor output(ElementType::F32, {3, 300});
  EXPECT_THAT(
      [&] {
        context.run(randomInputs(graph, sizes({{"n", 2}})), {&output, 1});
      },
      refusesWith("f32[2, 300] is needed"));
}

constexpr std::string_view kStep = R"(input %past: f32[b, 2, p, 4]
                                      input %new: f32[b, 2, s, 4]
                                      %present = Concat %past, %new {axis = 2}
                                      %y = Attention %new, %present, %present
                                      output "y" = %y
                                      output "present" = %present)";

TEST(Decoder, GrowsItsCacheInPlaceAndRewinds) {
  const Graph graph = graphOf(kStep);
  const Program program(graph.clone(), createCpuBackend(), evaluateOp,
                        std::array{Tie{"present", "past"}});
  EXPECT_EQ(program.plan().steps.size(), 2U) << "only the new positions should be copied";
  Decoder decoder(program);
  for (const int64_t batch : {2, 3}) {
    Tensor past(ElementType::F32, {batch, 2, 0, 4});
    for (const int64_t count : {5, 1, 1, 70, 1, 200}) {
      const Tensor fresh = randomTensor(ElementType::F32, {batch, 2, count, 4}, decoder.length());
      const std::vector<Tensor> expected = interpret(graph, std::array{past, fresh});
      expectAgreement(decoder.run({&fresh, 1}), {expected[0]});
      past = expected[1];
    }
    EXPECT_EQ(decoder.cache(0), past);
    decoder.rewind(0);
  }
}

TEST(Decoder, RefusesATieThatDoesNotAppend) {
  EXPECT_THAT(
      [] {
        Program(graphOf(kStep), createCpuBackend(), evaluateOp, std::array{Tie{"y", "past"}});
      },
      refusesWith("output 'y' can't be tied to input 'past'"));
}

}  // namespace
}  // namespace mir::test
