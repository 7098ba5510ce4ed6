#include "mir/builder.h"
#include "mir/passes/rewrites.h"

namespace mir::test {
namespace {

TEST(Simplify, FoldsConstantsAndDropsDeadCode) {
  EXPECT_EQ(outline(rewritten(R"(input %x: f32[2]
                                 %c = Add f32[2](1, 2), 3
                                 %d = Sqrt %c
                                 %dead = Exp %x
                                 %y = Mul %x, %d)")),
            "Mul");
}

TEST(Simplify, FoldingNeverInflatesAModel) {
  const Graph graph = optimized(graphOf(R"(%big = Broadcast f32(1) {shape = [100000, 100000]}
                                           %y = Reduce %big {kind = sum, axes = [0, 1]})"));
  EXPECT_EQ(kinds(graph), "Reduce");
}

TEST(Simplify, LeavesAFloat16OverflowToTheRun) {
  const auto overItsSquare = [](const std::string& values) {
    return "%c = Constant {value = f16[2](" + values + ")}\n%s = Mul %c, %c\n%y = Div %c, %s";
  };
  EXPECT_EQ(kinds(rewritten(overItsSquare("2, 200"))), "");
  // The two are fused, and their result, 0, doesn't show the overflow.
  EXPECT_EQ(kinds(rewritten(overItsSquare("2, 300"))), "Elementwise");
  EXPECT_THAT(nearMiss(overItsSquare("2, 300"), "fold-constants"),
              testing::HasSubstr("overflows float16"));
  EXPECT_EQ(kinds(rewritten("%c = Constant {value = f32(1e5)}\n%y = Cast %c {to = f16}")), "");
}

TEST(Simplify, MergesEqualWorkButNotDifferentAttributes) {
  EXPECT_EQ(kinds(rewritten(R"(input %x: f32[2, 3]
                               %a = Softmax %x {axis = 1}
                               %b = Softmax %x {axis = 1}
                               %c = Softmax %x {axis = 0}
                               %y = Concat %a, %b, %c {axis = 0})")),
            "Softmax Softmax Concat");
}

TEST(Simplify, MergesViews) {
  EXPECT_EQ(outline(rewritten(R"(input %x: f32[2, 3, 4]
                                 %a = Transpose %x {perm = [1, 2, 0]}
                                 %y = Transpose %a {perm = [1, 2, 0]})")),
            "Transpose {perm = [2, 0, 1]}");
  EXPECT_EQ(outline(rewritten(R"(input %x: f32[2, 3, 4, 5]
                                 %a = Reshape %x {shape = [6, 4, 5]}
                                 %b = Transpose %a {perm = [0, 2, 1]}
                                 %y = Reshape %b {shape = [2, 3, 5, 4]})")),
            "Transpose {perm = [0, 1, 3, 2]}");
  EXPECT_EQ(outline(rewritten(R"(input %x: f32[2]
                                 input %z: f32[3]
                                 %c = Concat %x, %z {axis = 0}
                                 %s = Slice %c {axis = 0, start = 2, extent = 3}
                                 %y = Neg %s)")),
            "Neg");
}

TEST(Simplify, KeepsWhatOnlyLooksNeutral) {
  EXPECT_EQ(outline(rewritten("input %x: f32[2]\n%a = Mul %x, 1\n%b = Mul %a, 0\n%y = Add %b, 0")),
            "Elementwise {formula = Add(Mul($0, f32(0)), f32(0))}");
}

TEST(FuseElementwise, LeavesASmallerProducerOutOfTheRegion) {
  EXPECT_EQ(kinds(rewritten(R"(input %x: f32[3, 4]
                               input %m: f32[4]
                               %e = Exp %m
                               %a = Add %x, %e
                               %y = Tanh %a)")),
            "Exp Elementwise");
}

TEST(FuseElementwise, SplitsAChainThatIsTooLong) {
  Graph graph;
  Value x = graph.addInput("x", {ElementType::F32, {5}});
  for (int i = 0; i < 200; ++i) x = apply(Function::Sin, {x}) + 0.01 * i;
  graph.addOutput("y", x);
  const Graph fused = optimized(graph);
  EXPECT_LT(fused.operations().size(), 20U);
  expectAgreement(interpret(fused, randomInputs(graph)), interpret(graph, randomInputs(graph)),
                  {0, 0});
}

TEST(Driver, StopsRulesThatNeverSettle) {
  Graph graph = graphOf("input %x: f32[2]\n%y = Neg %x");
  const Rule restless = {"restless", 0, [](Operation& root) {
                           return root.is(Function::Neg)
                                      ? replaced(root, apply(Function::Neg, {root.operand(0)}))
                                      : noMatch();
                         }};
  EXPECT_THAT([&] { optimize(graph, {restless}); }, refusesWith("'restless' keeps firing"));
}

}  // namespace
}  // namespace mir::test
