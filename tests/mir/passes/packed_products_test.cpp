#include "mir/cpu_backend.h"
#include "mir/passes/rewrites.h"

namespace mir::test {
namespace {

constexpr std::string_view kPacking = " {depth = 20, bits = 4, block = 16}\n";

std::string packedLayer(int columns, std::string_view zeroPoints = "u8") {
  const std::string blocks = std::to_string(columns) + ", 2";
  return "PackedProduct %x, random u8[" + blocks + ", 8], random f32[" + blocks + "], random " +
         std::string(zeroPoints) + "[" + blocks + "]" + std::string(kPacking);
}

TEST(PackedProduct, ReadsTheLowestBitsFirst) {
  const Graph graph = graphOf(R"(
    input %x: f32[1, 3]
    %y = PackedProduct %x, u8[1, 1, 4](33, 15, 255, 255), f32[1, 1](0.5), u8[1, 1](8) {depth = 3, bits = 4, block = 8})");
  const std::vector inputs = {reals({1, 3}, {1, 10, 100})};
  // The numbers are 1, 2 and 15.
  expectAgreement(interpret(graph, inputs), {reals({1, 1}, {0.5 * (-7 - 60 + 700)})});
}

TEST(PackedProduct, RefusesPartsThatDoNotFit) {
  const auto parsing = [](const std::string& operands, std::string_view packing = kPacking) {
    return [=] {
      graphOf("input %x: f32[2, 20]\n%y = PackedProduct %x, " + operands + packing.data());
    };
  };
  const std::string fitting = "random u8[3, 2, 8], random f32[3, 2], random u8[3, 2]";
  EXPECT_THAT(parsing("random u8[3, 1, 8], random f32[3, 2], random u8[3, 2]"),
              refusesWith("the weights"));
  EXPECT_THAT(parsing("random u8[3, 2, 8], random f16[3, 2], random u8[3, 2]"),
              refusesWith("the scales"));
  EXPECT_THAT(parsing("random u8[3, 2, 8], random f32[3, 2], random u8[3, 1]"),
              refusesWith("the zero points"));
  EXPECT_THAT(parsing(fitting, " {depth = 20, bits = 3, block = 16}"), refusesWith("bits is 3"));
  EXPECT_THAT(parsing(fitting, " {depth = 20, bits = 4, block = 12}"), refusesWith("block is 12"));
}

TEST(PackedProduct, TakesAnEpilogueAndRunsOnTheCpu) {
  const std::string text =
      "input %x: f32[n, 20]\n%p = " + packedLayer(5) + "%b = Add %p, random f32[5]\n%y = Relu %b";
  EXPECT_EQ(outline(rewritten(text, sizes({{"n", 3}}))),
            "PackedProduct {depth = 20, block = 16, epilogue = Relu(Add($0, $1))}");
  expectBackendAgrees(createCpuBackend(), text, {sizes({{"n", 1}}), sizes({{"n", 9}})});
}

TEST(MergeProjections, OfPackedWeightsWithZeroPointsOfOneType) {
  const auto heads = [](std::string_view zeroPoints) {
    return "input %x: f32[3, 20]\n%q = " + packedLayer(6) + "%k = " + packedLayer(4, zeroPoints) +
           R"(%qb = Add %q, random f32[6]
              %qh = Reshape %qb {shape = [3, 3, 2]}
              %kh = Reshape %k {shape = [3, 2, 2]}
              %y = Concat %qh, %kh {axis = 1})";
  };
  EXPECT_EQ(kinds(rewritten(heads("u8"))), "PackedProduct Concat");
  EXPECT_EQ(kinds(rewritten(heads("f32"))), "PackedProduct PackedProduct Concat");
}

}  // namespace
}  // namespace mir::test
