#include "mir/interpreter.h"
#include "mir/ops/cost.h"
#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

std::vector<double> extentsOf(Value value) {
  const Extents extents = evaluate(value.shape(), {});
  return {extents.begin(), extents.end()};
}

// Of the operation that gives the output.
double flopsOf(const Graph& graph) {
  const Operation& operation = graph.outputs()[0].value.producer();
  OpSizes sizes = {.resultShape = extentsOf(operation.result())};
  for (const Value operand : operation.operands())
    sizes.operandShapes.push_back(extentsOf(operand));
  return costOf(operation.op(), sizes).flops;
}

TEST(Cost, OfAProductFollowsItsPermutationAndCountsItsEpilogue) {
  const Graph graph = optimized(graphOf(R"(
    input %a: f32[7, 3]
    %t = Transpose %a {perm = [1, 0]}
    %p = FullyConnected %t, random f32[7, 5]
    %y = Relu %p)"));
  EXPECT_EQ(flopsOf(graph), 3 * 5 * (2 * 7 + 1));
}

TEST(Cost, OfEveryKindOfArithmeticIsAboveZero) {
  EXPECT_EQ(flopsOf(graphOf("input %x: f32[3, 8, 2]\n%y = Fourier %x")), 3 * 5 * 8 * 3);
  EXPECT_EQ(flopsOf(graphOf("input %x: f32[2, 3, 3]\n%y = Determinant %x")), 2 * 18);
  EXPECT_EQ(flopsOf(graphOf(R"(
    input %x: f32[9]
    %y = Scatter %x, f32[2](1, 2), i64[2](0, 0) {reduces = true})")),
            2);
}

TEST(Rounding, OfAProductNamesTheAxesThatItSumsAlong) {
  const std::array<Extents, 2> shapes = {Extents{7, 2, 3}, Extents{2, 5, 7}};
  const ops::FullyConnected op = {.permA = {1, 2, 0}, .permB = {0, 2, 1}};
  const auto dot = std::get<rounding::DotProduct>(roundingOf(op, shapes));
  EXPECT_EQ(dot.leftAxis, 0);
  EXPECT_EQ(dot.rightAxis, 2);
}

TEST(Unfusing, KeepsTheMeaningOfEachFusedOp) {
  const Graph fused = optimized(graphOf(R"(
    input %q: f32[2, 3, 4]
    input %k: f32[2, 4, 5]
    input %v: f32[2, 5, 4]
    input %mask: f32[3, 5]
    %0 = FullyConnected %q, %k
    %1 = Add %0, %mask
    %2 = Softmax %1 {axis = 2}
    %3 = FullyConnected %2, %v
    %4 = Tanh %3
    %5 = Mul %4, %q
    %6 = Norm %5 {epsilon = 0.5}
    %y = Add %6, %q)"));
  Graph unfused = fused.clone();
  std::vector<std::string_view> taken;
  for (const Operation* operation : unfused.operations()) {
    if (!isFused(operation->op())) continue;
    taken.push_back(nameOf(operation->op()));
    const Value simple = addUnfused(unfused, operation->op(), operation->operands());
    unfused.replaceAllUses(operation->result(), simple);
  }
  EXPECT_THAT(taken, testing::ElementsAre("Attention", "Elementwise", "Norm"));
  for (const Operation* operation : unfused.operations()) EXPECT_FALSE(isFused(operation->op()));
  const std::vector<Tensor> inputs = randomInputs(fused);
  expectAgreement(interpret(unfused, inputs), interpret(fused, inputs));
}

}  // namespace
}  // namespace mir::test
