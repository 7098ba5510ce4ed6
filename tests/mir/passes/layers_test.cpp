#include "mir/passes/rewrites.h"

namespace mir::test {
namespace {

using testing::HasSubstr;

const std::string kErfGate =
    "input %x: f32[9]\n%d = Div %x, 1.4142135\n%e = Erf %d\n%g = Add %e, 1\n";
const std::string kTanhGate = R"(input %x: f32[9]
                                 %cube = Pow %x, 3
                                 %c = Mul f32(0.044715), %cube
                                 %s = Add %x, %c
                                 %u = Mul %s, 0.7978846
                                 %t = Tanh %u
                                 %g = Add f32(1), %t
                                 )";

TEST(Recognise, GeluInAnyOrder) {
  for (const char* product :
       {"%a = Mul %x, %g\n%y = Mul %a, 0.5", "%a = Mul f32(0.5), %g\n%y = Mul %x, %a",
        "%a = Div %x, 2\n%y = Mul %g, %a"}) {
    EXPECT_EQ(outline(rewritten(kErfGate + product)), "Gelu");
    EXPECT_EQ(outline(rewritten(kTanhGate + product)), "GeluTanh");
  }
}

TEST(Recognise, NotAGeluWithAnotherConstant) {
  EXPECT_EQ(kinds(rewritten("input %x: f32[9]\n%d = Div %x, 1.414\n%e = Erf %d\n%g = Add %e, 1\n%a "
                            "= Mul %x, %g\n%y = Mul %a, 0.5")),
            "Elementwise");
  EXPECT_EQ(kinds(rewritten(kErfGate + "%a = Mul %x, %g\n%y = Mul %a, 0.6")), "Elementwise");
}

TEST(Recognise, AGatedFeedForwardLayerIsTwoKernels) {
  const Graph graph = rewritten(R"(input %x: f32[3, 4]
                                   input %w: f32[4, 5]
                                   input %v: f32[4, 5]
                                   %gate = FullyConnected %x, %w
                                   %up = FullyConnected %x, %v
                                   %s = Sigmoid %gate
                                   %silu = Mul %gate, %s
                                   %y = Mul %silu, %up)");
  EXPECT_EQ(outline(graph), "FullyConnected; FullyConnected {epilogue = Mul(Silu($0), $1)}");
}

std::string layerNorm(const std::string& axes, const std::string& power) {
  return R"(input %x: f32[2, 3, 4]
            input %w: f32[4]
            %mean = Reduce %x {kind = mean, axes = )" +
         axes + R"(}
            %d = Sub %x, %mean
            %p = Pow %d, )" +
         power + R"(
            %v = Reduce %p {kind = mean, axes = )" +
         axes + R"(}
            %e = Add %v, 0.25
            %r = Sqrt %e
            %n = Div %d, %r
            %y = Mul %n, %w)";
}

TEST(Recognise, LayerNormOverAnyAxis) {
  EXPECT_EQ(outline(rewritten(layerNorm("[2]", "2"))),
            "Norm {epsilon = 0.25, centered = true, epilogue = Mul($0, $1)}");
  EXPECT_EQ(kinds(rewritten(layerNorm("[1]", "2"))), "Norm Mul");
  EXPECT_EQ(kinds(rewritten(layerNorm("[1, 2]", "2"))), "Norm Mul");
  EXPECT_THAT(kinds(rewritten(layerNorm("[2]", "4"))), Not(HasSubstr("Norm")));
}

TEST(Recognise, RmsNormThroughAReciprocal) {
  EXPECT_EQ(outline(rewritten(R"(input %x: f32[3, 4]
                                 %p = Mul %x, %x
                                 %v = Reduce %p {kind = mean, axes = [1]}
                                 %e = Add %v, 0.25
                                 %r = Sqrt %e
                                 %i = Div f32(1), %r
                                 %y = Mul %i, %x)")),
            "Norm {epsilon = 0.25}");
}

TEST(Recognise, RotaryIsOneRegion) {
  EXPECT_EQ(kinds(rewritten(R"(input %x: f32[2, 3, 6]
                               input %cos: f32[3, 6]
                               input %sin: f32[3, 6]
                               %low = Slice %x {axis = 2, extent = 3}
                               %high = Slice %x {axis = 2, start = 3, extent = 3}
                               %n = Neg %high
                               %r = Concat %n, %low {axis = 2}
                               %a = Mul %x, %cos
                               %b = Mul %r, %sin
                               %y = Add %a, %b)")),
            "Elementwise");
}

// Grouped queries, a scale on the keys, a mask with sizes of its own, and the NaN guard.
const std::string kAttention = R"(input %q: f32[b, 4, s, 8]
                                  input %k: f32[b, 2, 1, t, 8]
                                  input %mask: f32[rows, 1, 1, total]
                                  %wide = Broadcast %k {shape = [b, 2, 2, t, 8]}
                                  %heads = Reshape %wide {shape = [b, 4, t, 8]}
                                  %kt = Transpose %heads {perm = [0, 1, 3, 2]}
                                  %ks = Mul %kt, 0.25
                                  %p = FullyConnected %q, %ks
                                  %m = Add %p, %mask
                                  %w = Softmax %m {axis = 3} from "softmax"
                                  %nan = IsNaN %w
                                  %safe = Select %nan, f32(0), %w
                                  %y = FullyConnected %safe, %heads)";

TEST(FuseAttention, ScaleMaskGuardAndGroupsBecomeOneOperation) {
  for (const auto& [b, rows, total] : {std::array{2, 2, 5}, {1, 3, 1}}) {
    const Graph graph = rewritten(
        kAttention, sizes({{"b", b}, {"rows", rows}, {"s", 3}, {"t", 5}, {"total", total}}));
    EXPECT_EQ(kinds(graph), "Attention");
    EXPECT_THAT(outline(graph),
                HasSubstr("Attention {scale = 0.25, scores = Add($0, $1), zero_nan = true}"));
    EXPECT_EQ(graph.outputs()[0].value.producer().operand(0).rank(), 5)
        << "the heads are not in groups";
  }
}

TEST(FuseAttention, ThroughASoftmaxInFloat32) {
  const auto widened = [](const std::string& between) {
    return R"(input %x: f16[3, 3]
              %p = FullyConnected %x, %x
              %wide = Cast %p {to = f32}
              %s = )" +
           between + R"(
              %w = Softmax %s {axis = 1}
              %narrow = Cast %w {to = f16}
              %y = FullyConnected %narrow, %x)";
  };
  EXPECT_EQ(kinds(rewritten(widened("Mul %wide, 1"))), "Attention");
  EXPECT_EQ(nearMiss(widened("Add %wide, -3e38"), "fuse-attention"),
            "the scores are converted to another type");
}

TEST(FuseAttention, NotIfItsWeightsAreWanted) {
  EXPECT_EQ(nearMiss(kAttention + "\noutput \"y\" = %y\noutput \"weights\" = %w", "fuse-attention"),
            "the result of 'softmax' is also the output 'weights'");
}

TEST(MergeProjections, WithAndWithoutBias) {
  EXPECT_EQ(kinds(rewritten(R"(input %x: f32[3, 4]
                               %q = FullyConnected %x, random f32[4, 6]
                               %qb = Add %q, random f32[6]
                               %k = FullyConnected %x, random f32[4, 4] {perm_b = [1, 0]}
                               %qh = Reshape %qb {shape = [3, 3, 2]}
                               %kh = Reshape %k {shape = [3, 2, 2]}
                               %y = Concat %qh, %kh {axis = 1})")),
            "FullyConnected Concat");
}

std::string paddedConv(const std::string& filler, const std::string& scale) {
  return R"(input %x: f32[1, 2, 5]
            %edge = Broadcast f32()" +
         filler + R"() {shape = [1, 2, 2]}
            %padded = Concat %edge, %x {axis = 2}
            %c = Conv %padded, random f32[3, 2, 3] {strides = [2], dilations = [1], pads_before = [1], pads_after = [0]}
            %d = Sub %c, random f32[3, 1]
            %s = Mul %d, f32[3, 1]()" +
         scale + R"(, 0, -2)
            %b = Add %s, random f32[3, 1]
            %y = Relu %b)";
}

TEST(FoldIntoConv, PadAndBatchNorm) {
  EXPECT_EQ(outline(rewritten(paddedConv("0", "3"))),
            "Conv {strides = [2], dilations = [1], pads_before = [3], pads_after = [0], epilogue = "
            "Relu(Add($0, $1))}");
}

TEST(FoldIntoConv, IgnoresTensorsWithoutChannels) {
  EXPECT_EQ(kinds(rewritten("input %x: i64[2]\n%y = Add i64[2](1, 2), %x")), "Add");
}

TEST(FoldIntoConv, NeitherANonzeroPadNorAnInfiniteScale) {
  const Graph graph = rewritten(paddedConv("1", "inf"));
  EXPECT_EQ(kinds(graph), "Concat Conv");
  EXPECT_THAT(outline(graph), HasSubstr("Mul("));
}

}  // namespace
}  // namespace mir::test
