#include "rewrites.h"

namespace mir::test {
namespace {

constexpr std::string_view kScaledSize = R"(input %x: bool[n]
                                            %size = Dims {values = [n]}
                                            %narrow = Cast %size {to = i32}
                                            %scaled = Mul %narrow, )";

std::string isNegativeWhenScaledBy(int64_t factor) {
  return std::string(kScaledSize) + std::to_string(factor) + "\n%y = Less %scaled, 0";
}

TEST(FoldShapes, LeavesAProductThatSoonWrapsToEachRun) {
  const Graph graph = rewritten(isNegativeWhenScaledBy(1 << 24), sizes({{"n", 200}}));
  const Tensor x(ElementType::Bool, {200});
  EXPECT_EQ(interpret(graph, {&x, 1})[0].at(0).integer(), 1);
}

TEST(FoldShapes, RefusesASizeAtWhichAFoldedProductWraps) {
  const Graph graph = rewritten(isNegativeWhenScaledBy(1 << 20), sizes({{"n", 2047}}));
  EXPECT_EQ(kinds(graph), "");
  const Tensor x(ElementType::Bool, {2048});
  EXPECT_THAT([&] { interpret(graph, {&x, 1}); }, refusesWith("must fit in 32 bits"));
}

TEST(FoldShapes, AProductOfLargeQuotientsWraps) {
  const Graph graph = rewritten(R"(input %x: bool[n]
                                   %quotient = Dims {values = [div(4294967297, n)]}
                                   %y = Mul %quotient, %quotient)",
                                sizes({{"n", 1}}));
  const Tensor x(ElementType::Bool, {1});
  EXPECT_EQ(interpret(graph, {&x, 1})[0].at(0).integer(), (int64_t{1} << 33) + 1);
}

TEST(FoldShapes, ACastOfAHugeFormulaWraps) {
  const Graph graph = rewritten(R"(input %x: bool[n]
                                   %size = Dims {values = [n + 4294967296]}
                                   %y = Cast %size {to = i32})",
                                sizes({{"n", 3}}));
  const Tensor x(ElementType::Bool, {3});
  EXPECT_EQ(interpret(graph, {&x, 1})[0].at(0).integer(), 3);
}

}  // namespace
}  // namespace mir::test
