#include <fmt/format.h>

#include "mir/passes/rewrites.h"

namespace mir::test {
namespace {

using testing::HasSubstr;

constexpr std::string_view kWindow =
    "strides = [1], dilations = [1], pads_before = [1], pads_after = [1]";

// Powers of two keep every sum exact, so that no value can round to another step.
std::string quantizedConv(std::string_view name, std::string_view input,
                          std::string_view scales = "f32[4, 1, 1](0.5, 1, 0.25, 2)") {
  return fmt::format(R"(
    %{0}w = Dequantize random i8[4, 4, 3], {2}, i8(0)
    %{0}c = Conv %{1}, %{0}w {{{3}}}
    %{0}b = Add %{0}c, f32[4, 1](1, -2, 0.5, {4})
    %{0}q = Quantize %{0}b, f32(0.5), u8(100)
    %{0} = Dequantize %{0}q, f32(0.5), u8(100))",
                     name, input, scales, kWindow, name.size());
}

const std::string kInput = "input %bytes: u8[2, 4, 9]\n%x = Dequantize %bytes, f32(0.25), u8(3)";

TEST(FuseQuantized, BytesGoFromLayerToLayerThroughAResidual) {
  const Graph graph = rewritten(kInput + quantizedConv("a", "x") + quantizedConv("bb", "a") +
                                quantizedConv("ccc", "x") + R"(
    %sum = Add %bb, %ccc
    %y = Quantize %sum, f32(1), i8(-7))");
  EXPECT_EQ(kinds(graph), "IntegerConv IntegerConv IntegerConv");
  for (const Operation* operation : graph.operations()) {
    if (operation->as<ops::IntegerConv>() == nullptr) continue;
    EXPECT_EQ(bitsOf(operation->result().element()), 8);
  }
}

TEST(FuseQuantized, GemmBehindViewsWithScalesByRowAndColumn) {
  EXPECT_EQ(kinds(rewritten(R"(
    input %a: i8[5, 3]
    %x = Dequantize %a, f32[3](0.1, 0.2, 0.3), i8[3](1, -2, 0)
    %w = Dequantize random u8[40, 5], random f32[40, 1], u8(2)
    %t = Transpose %w {perm = [1, 0]}
    %y = FullyConnected %x, %t {perm_a = [1, 0], scale = 2})")),
            "IntegerProduct");
}

TEST(FuseQuantized, SaysWhyALayerStaysInFloat) {
  EXPECT_THAT(nearMiss("input %x: f32[2, 4, 9]" + quantizedConv("y", "x"), "fuse-quantized-conv"),
              HasSubstr("its input is not quantised"));
  EXPECT_THAT(nearMiss(kInput + quantizedConv("y", "x", "random f32[4, 1]"), "fuse-quantized-conv"),
              HasSubstr("its weights are"));
  EXPECT_THAT(nearMiss(kInput + "\n%y = FullyConnected %x, %x {perm_b = [0, 2, 1]}",
                       "fuse-quantized-product"),
              HasSubstr("batch of matrices"));
}

std::string moved(std::string_view operation, std::string_view scale) {
  return fmt::format("{}\n%m = {}\n%y = Quantize %m, f32({}), u8(3)", kInput, operation, scale);
}

TEST(CancelQuantization, AroundWhatOnlyMovesOrChooses) {
  const std::string pool =
      fmt::format("Pool %x {{kind = max, kernel = [3], {}, extents = [9]}}", kWindow);
  EXPECT_EQ(kinds(rewritten(moved(pool, "0.25"))), "Pool");
  EXPECT_EQ(kinds(rewritten(moved(pool, "0.3"))), "Dequantize Pool Quantize");
  EXPECT_EQ(kinds(rewritten(moved("Reshape %x {shape = [72]}", "0.25"))), "");
  EXPECT_EQ(kinds(rewritten(moved("Gather %x, i64[2](3, 0) {axis = 1}", "0.25"))), "Gather");
  EXPECT_EQ(kinds(rewritten(moved("Concat %x, %x {axis = 1}", "0.25"))), "Concat");
  EXPECT_EQ(kinds(rewritten(moved("Concat %x, %x {axis = 1}", "0.125"))), "Elementwise Concat");
}

TEST(DelayDequantize, ATableIsReadBeforeItIsScaled) {
  const Graph graph = rewritten(R"(
    input %ids: u8[3]
    %table = Dequantize random i8[50, 20], random f32[50, 1], i8(0)
    %index = Cast %ids {to = i64}
    %y = Gather %table, %index {axis = 0})");
  EXPECT_EQ(kinds(graph), "Cast Gather Gather Dequantize");
}

TEST(DelayDequantize, SettlesWithTheSqueezeAfterAProduct) {
  EXPECT_EQ(kinds(rewritten(R"(
    input %a: f32[1, 3]
    %p = FullyConnected %a, random f32[3, 4] {epilogue = Quantize($0, f32(0.025), u8(148))}
    %d = Dequantize %p, f32(0.025), u8(148)
    %y = Reshape %d {shape = [4]})")),
            "FullyConnected Dequantize");
}

TEST(PackBlockWeights, SignedOrNotAndEitherWayRound) {
  for (const char* type : {"i4", "u4", "i8", "u2"}) {
    EXPECT_EQ(kinds(rewritten(fmt::format(R"(
      input %x: f32[3, 32]
      %d = Dequantize random {0}[2, 16, 5], random f32[2, 1, 5], random {0}[2, 1, 5]
      %w = Reshape %d {{shape = [32, 5]}}
      %y = FullyConnected %x, %w)",
                                          type))),
              "PackedProduct");
  }
  EXPECT_EQ(kinds(rewritten(R"(
      input %x: f32[3, 32]
      %d = Dequantize random i4[5, 4, 8], random f32[5, 4, 1], i4(-1)
      %w = Reshape %d {shape = [5, 32]}
      %y = FullyConnected %x, %w {perm_b = [1, 0]})")),
            "PackedProduct");
}

TEST(IntegerLayers, RefuseZeroPointsThatVaryAlongTheWrongAxis) {
  const auto parsing = [](const std::string& operands) {
    return [=] { graphOf("input %a: u8[4, 4]\n%y = IntegerProduct %a, " + operands); };
  };
  EXPECT_THAT(parsing("%a, random u8[4], u8(0)"), refusesWith("wrong axis"));
  EXPECT_THAT(parsing("%a, u8(0), random u8[4, 1]"), refusesWith("wrong axis"));
  EXPECT_THAT(parsing("%a, i8(0), u8(0)"), refusesWith("different element types"));
  EXPECT_THAT(parsing("random u8[2, 4, 4], u8(0), u8(0)"), refusesWith("one matrix"));
}

}  // namespace
}  // namespace mir::test
