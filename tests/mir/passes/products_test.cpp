#include "mir/passes/rewrites.h"

namespace mir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string withMatrices(const std::string& body, const std::string& type = "f32") {
  return "input %a: " + type + "[4, 4]\ninput %b: " + type + "[4, 4]\n" + body;
}

TEST(FoldScale, MultipliesIntoAnExistingScale) {
  EXPECT_EQ(outline(rewritten(withMatrices(R"(%p = FullyConnected %a, %b {scale = 2}
                                              %q = Mul f32(3), %p
                                              %y = Div %q, 4)"))),
            "FullyConnected {scale = 1.5}");
}

TEST(FoldScale, OneValueOnBothSidesFoldsTwice) {
  EXPECT_EQ(outline(rewritten(withMatrices(R"(%s = Mul %a, 3
                                              %t = Transpose %s {perm = [1, 0]}
                                              %y = FullyConnected %s, %t)"))),
            "FullyConnected {scale = 9, perm_b = [1, 0]}");
}

TEST(FoldScale, FeedsSeveralProducts) {
  EXPECT_EQ(outline(rewritten(withMatrices(R"(%s = Div %a, 2
                                              %y = FullyConnected %s, %b
                                              %z = FullyConnected %b, %s {scale = 3}
                                              output "y" = %y
                                              output "z" = %z)"))),
            "FullyConnected {scale = 0.5}; FullyConnected {scale = 1.5}");
}

TEST(FoldScale, AOneElementScaleKeepsItsRank) {
  const Graph graph =
      rewritten(withMatrices("%p = FullyConnected %a, %b\n%y = Mul %p, f32[1, 1, 1](2)"));
  EXPECT_EQ(outline(graph), "Reshape {shape = [1, 4, 4]}; FullyConnected {scale = 2}");
  EXPECT_EQ(graph.outputs()[0].value.rank(), 3);
}

TEST(FoldScale, LeavesScalesThatAreNotNormal) {
  for (const std::string scale : {"0", "inf", "nan", "1e-40"}) {
    const std::string text =
        withMatrices("%s = Mul %a, " + scale + " from \"gain\"\n%y = FullyConnected %s, %b");
    EXPECT_EQ(outline(rewritten(text)), "Mul; FullyConnected");
    EXPECT_THAT(nearMiss(text, "fold-scale-before-product"), HasSubstr("in 'gain', the scale"));
  }
  EXPECT_THAT(nearMiss(withMatrices("%s = Mul %a, 1e30\n%y = FullyConnected %s, %b {scale = 1e30}"),
                       "fold-scale-before-product"),
              HasSubstr("the combined scale"));
}

TEST(FoldScale, Float64HasItsOwnRange) {
  EXPECT_EQ(
      outline(rewritten(withMatrices("%s = Mul %a, 1e-60\n%y = FullyConnected %s, %b", "f64"))),
      "FullyConnected {scale = 1e-60}");
}

TEST(FoldScale, IntegerDivisionStaysADivision) {
  EXPECT_EQ(outline(rewritten(
                withMatrices("%s = Div %a, 2\n%p = FullyConnected %s, %b\n%y = Div %p, 2", "i32"))),
            "Div; FullyConnected {epilogue = Div($0, i32(2))}");
}

TEST(FoldScale, IsAppliedBeforeRoundingToFloat16) {
  const Graph graph =
      optimized(graphOf("input %a: f16[1, 1]\n%s = Div %a, 1024\n%y = FullyConnected %s, %a"));
  EXPECT_THAT(interpret(graph, std::array{reals({1, 1}, {4096}, ElementType::F16)})[0].toReals(),
              ElementsAre(16384));
}

TEST(FoldScale, AProductThatIsAlsoAnOutputStays) {
  const std::string text = withMatrices(R"(%p = FullyConnected %a, %b from "fc"
                                           %y = Mul %p, 2
                                           output "raw" = %p
                                           output "y" = %y)");
  EXPECT_EQ(outline(rewritten(text)), "FullyConnected; Mul");
  EXPECT_EQ(nearMiss(text, "fold-scale-after-product"),
            "the result of 'fc' is also the output 'raw'");
}

TEST(FoldTranspose, ComposesBatchPermutationsOnEverySide) {
  EXPECT_EQ(
      outline(rewritten(R"(input %a: f32[5, 2, 3, 4]
                                 input %b: f32[2, 3, 6, 5]
                                 %t = Transpose %a {perm = [1, 2, 0, 3]}
                                 %u = Transpose %b {perm = [0, 1, 3, 2]}
                                 %p = FullyConnected %t, %u {perm_a = [0, 1, 3, 2]}
                                 %y = Transpose %p {perm = [2, 0, 1, 3]})")),
      "FullyConnected {perm_a = [1, 2, 3, 0], perm_b = [0, 1, 3, 2], perm_result = [2, 0, 1, 3]}");
}

TEST(FoldTranspose, ABiasFollowsTheResult) {
  EXPECT_EQ(kinds(rewritten(withMatrices(R"(input %bias: f32[4]
                                            %p = FullyConnected %a, %b
                                            %q = Add %p, %bias
                                            %y = Transpose %q {perm = [1, 0]})"))),
            "FullyConnected");
}

TEST(FuseEpilogue, TakesBiasResidualAndActivationWithTheirSources) {
  const Graph graph = rewritten(withMatrices(R"(input %bias: f32[4]
                                                %p = FullyConnected %a, %b from "fc"
                                                %q = Add %p, %bias from "bias"
                                                %r = Add %q, %a from "skip"
                                                %y = Relu %r from "act")"));
  EXPECT_EQ(outline(graph), "FullyConnected {epilogue = Relu(Add(Add($0, $1), $2))}");
  EXPECT_THAT(graph.outputs()[0].value.producer().sources(),
              testing::UnorderedElementsAre("fc", "bias", "skip", "act"));
}

TEST(FuseEpilogue, NeverRepeatsAProduct) {
  const std::string text =
      withMatrices("input %c: f32[3, 4, 4]\n%p = FullyConnected %a, %b\n%y = Add %p, %c");
  EXPECT_EQ(kinds(rewritten(text)), "FullyConnected Add");
  EXPECT_THAT(nearMiss(text, "fuse-epilogue"), HasSubstr("from [4, 4] to [3, 4, 4]"));
}

TEST(FuseEpilogue, ReachesAcrossReshapes) {
  EXPECT_EQ(outline(rewritten(R"(input %x: f32[b, s, 4]
                                 input %w: f32[4, 6]
                                 %rows = Reshape %x {shape = [b*s, 4]}
                                 %p = FullyConnected %rows, %w
                                 %back = Reshape %p {shape = [b, s, 6]}
                                 %y = Tanh %back)",
                              sizes({{"b", 2}, {"s", 3}}))),
            "FullyConnected {epilogue = Tanh($0)}");
  EXPECT_EQ(kinds(rewritten(R"(input %x: f32[3, 4]
                               input %v: f32[4, 1]
                               input %bias: f32[3]
                               %p = FullyConnected %x, %v
                               %flat = Reshape %p {shape = [3]}
                               %y = Add %flat, %bias)")),
            "FullyConnected");
}

}  // namespace
}  // namespace mir::test
