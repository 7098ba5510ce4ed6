#include <fmt/core.h>

#include "mir/cpu_backend.h"
#include "mir/interpreter.h"
#include "mir/program.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

// %at0, %at1... are where x is above 0, 1..., and there are n0, n1... such places.
std::string placesAboveLevels(int levels) {
  std::string text = "input %x: f32[n]\n";
  for (int i = 0; i < levels; ++i) {
    text += fmt::format("%above{0} = Less f32({0}), %x\n", i);
    text += fmt::format("%at{0} = NonZero %above{0} {{defines = [n{0}]}}\n", i);
  }
  return text;
}

Graph joinedPlaces(int levels) {
  std::string text = placesAboveLevels(levels) + "%y = Concat %at0";
  for (int i = 1; i < levels; ++i) text += fmt::format(", %at{}", i);
  return graphOf(text + " {axis = 0}");
}

Program compile(const Graph& graph) {
  return {graph.clone(), createCpuBackend({.threads = 1}), evaluateOp};
}

TEST(ManySymbols, AContextFollowsAChangeAtAnyStage) {
  const Graph graph = joinedPlaces(60);
  Context context(compile(graph));
  // The sizes change from the first stage, from a late one, not at all, and from an early one.
  for (const double level : {70.0, 50.0, 50.0, 3.0, 70.0}) {
    const std::vector<Tensor> inputs = {reals({3}, {20, level, 40})};
    EXPECT_EQ(context.run(inputs), interpret(graph, inputs));
  }
}

TEST(ManySymbols, TheOffsetsOfAConcatGrowLinearly) {
  const auto termsInOffsets = [](int levels) {
    const Program program = compile(joinedPlaces(levels));
    size_t terms = 0;
    for (const Step& step : program.plan().steps) {
      std::set<std::string> symbols;
      step.results[0].offset.collectSymbols(symbols);
      terms += symbols.size();
    }
    return terms;
  };
  EXPECT_LT(termsInOffsets(400), 12 * termsInOffsets(40));
}

TEST(ManySymbols, NestedSlicesAddUpTheirStarts) {
  constexpr int kDepth = 50;
  std::string text = placesAboveLevels(kDepth) + "%s0 = Iota {extent = 200}\n";
  for (int i = 0; i < kDepth; ++i) {
    text += fmt::format("%s{} = Slice %s{} {{axis = 0, start = n{}, extent = {}}}\n", i + 1, i, i,
                        197 - 3 * i);
  }
  const Graph graph = graphOf(text + fmt::format("%y = Neg %s{}", kDepth));
  // The three are above 3, 20 and all 50 of the levels.
  const std::vector inputs = {reals({3}, {3, 20, 99})};
  for (const Program& program : {compile(graph), compile(optimized(graph))})
    EXPECT_EQ(Context(program).run(inputs)[0].at(0).integer(), -73);
}

TEST(ManySymbols, ABodyGetsOnlyThoseThatItMentions) {
  const Graph graph = graphOf(placesAboveLevels(60) + R"(
      input %choice: bool
      body ^0
        %counts = Dims {values = [n7, n59], shape = [2]}
        output "0" = %counts
      end
      body ^1
        %counts = Dims {values = [n, n30], shape = [2]}
        output "0" = %counts
      end
      %y = If %choice {yes = ^0, no = ^1, results = [i64[2]]}
      output "y" = %y)");
  Context context(compile(graph));
  for (const auto& [choice, counts] :
       {std::pair(1, integers({2}, {2, 0})), std::pair(0, integers({2}, {3, 1}))}) {
    const std::vector inputs = {reals({3}, {5, 10, 40}), integers({}, {choice}, ElementType::Bool)};
    EXPECT_EQ(context.run(inputs)[0], counts);
    ptrdiff_t symbolsInBody = 0;
    InterpreterHooks hooks;
    hooks.observe = [&](const Operation& operation, auto /*results*/, const Bindings& bindings) {
      if (&operation.graph() != &graph) symbolsInBody = bindings.end() - bindings.begin();
    };
    EXPECT_EQ(interpret(graph, inputs, hooks)[0], counts);
    EXPECT_EQ(symbolsInBody, 2);
  }
}

TEST(ManySymbols, ARequirementIsCheckedOnceItsLastSymbolIsKnown) {
  Graph graph = joinedPlaces(20);
  graph.require({Dim::symbol("n15"), Requirement::Relation::Equal, Dim::symbol("n3"), "counts"});
  Context context(compile(graph));
  const std::vector fine = {reals({2}, {1, 30})};
  EXPECT_EQ(context.run(fine), interpret(graph, fine));
  const std::vector clashing = {reals({2}, {10, 30})};
  EXPECT_THAT([&] { context.run(clashing); }, refusesWith("n15 = 1 is not n3 = 2"));
  EXPECT_THAT([&] { interpret(graph, clashing); }, refusesWith("n15 = 1 is not n3 = 2"));
}

}  // namespace
}  // namespace mir::test
