#include "mir/interpreter.h"

#include <cmath>

#include "support/graphs.h"

namespace mir::test {
namespace {

using testing::ElementsAre;

Tensor valueOf(std::string_view text) { return interpret(graphOf(text), {})[0]; }

TEST(Interpreter, SumsInFloat64) {
  EXPECT_THAT(valueOf("%y = FullyConnected f32[1, 3](1e8, 1, -1e8), f32[3, 1](1, 1, 1)").toReals(),
              ElementsAre(1));
  EXPECT_THAT(valueOf("%y = Reduce f16[3](2048, 1, 1) {kind = sum, axes = [0]}").toReals(),
              ElementsAre(2050));
}

TEST(Interpreter, EachOperationRoundsToItsType) {
  EXPECT_THAT(valueOf("%a = Add f16(2048), 1\n%y = Add %a, 1").toReals(), ElementsAre(2048));
  EXPECT_THAT(valueOf("%y = Add i8[2](127, -128), i8[2](1, -1)").toIntegers(),
              ElementsAre(-128, 127));
}

TEST(Interpreter, NarrowFloatsRoundOnceToNearestEven) {
  EXPECT_THAT(
      reals({6}, {2049, 2051, 2049.0000001, 65519, 65520, 0x1.8p-25}, ElementType::F16).toReals(),
      ElementsAre(2048, 2052, 2050, 65504, HUGE_VAL, 0x1p-24));
  EXPECT_THAT(reals({2}, {257, 259}, ElementType::BF16).toReals(), ElementsAre(256, 260));
}

TEST(Interpreter, IntegersAreExact) {
  EXPECT_THAT(valueOf("%y = Pow i64(3), 39").toIntegers(), ElementsAre(4052555153018976267));
  EXPECT_THAT(valueOf("%y = Div i32[4](7, -7, 1, -2147483648), i32[4](-2, 2, 0, -1)").toIntegers(),
              ElementsAre(-3, -3, 0, INT32_MIN));
  EXPECT_THAT(valueOf("%y = Mod i32[2](7, -7), i32[2](-2, 2)").toIntegers(), ElementsAre(-1, 1));
}

TEST(Interpreter, InputsThatDisagreeAreRefusedInTheirOwnNames) {
  const Graph graph = graphOf(R"(input %ids: f32[sequence]
                                 input %mask: f32[sequence]
                                 input %other: f32[n]
                                 %y = Add %ids, %other from "sum")");
  const auto runWith = [&](int64_t ids, int64_t mask, int64_t other) {
    return [&graph, ids, mask, other] {
      interpret(graph, std::array{Tensor(ElementType::F32, {ids}), Tensor(ElementType::F32, {mask}),
                                  Tensor(ElementType::F32, {other})});
    };
  };
  EXPECT_THAT(runWith(13, 12, 1),
              refusesWith("'sequence' is 13 in input 'ids' but 12 in input 'mask'"));
  EXPECT_THAT(runWith(3, 3, 2),
              refusesWith("node 'sum': the shapes [sequence] and [n] must broadcast together"));
}

}  // namespace
}  // namespace mir::test
