#include "mir/cpu_backend.h"
#include "mir/error.h"
#include "mir/interpreter.h"
#include "mir/program.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

Context contextFor(const Graph& graph) {
  return Context(Program(graph.clone(), createCpuBackend({.threads = 1}), evaluateOp));
}

Tensor floats(const std::vector<double>& values) {
  return Tensor::ofReals(ElementType::F32, {std::ssize(values)}, values);
}

TEST(Stages, OneContextFollowsSizesThatComeFromData) {
  const Graph graph = parseText(R"(mir 1
      input %x: f32[n]
      %negated = Neg %x
      %keep = Less %negated, 0
      %where = NonZero %keep {defines = [kept]}
      %chosen = Gather %negated, %where {axis = 0}
      %y = Mul %chosen, 2
      output "y" = %y)");
  Context context = contextFor(graph);
  for (const auto& [x, y] : std::vector<std::pair<Tensor, Tensor>>{
           {floats({1, -2, 3}), floats({-2, -6})},
           {floats({-1, -2, -3}), floats({})},
           {floats({1, 2, 3}), floats({-2, -4, -6})},
           {floats(std::vector<double>(500, 1)), floats(std::vector<double>(500, -2))}}) {
    EXPECT_EQ(context.run({&x, 1})[0], y);
  }
  const Tensor x = floats({1});
  EXPECT_THROW(context.bind({&x, 1}), Error);
}

TEST(Stages, ASequenceKeepsItsItemsWhenTheContextRunsAgain) {
  const Graph graph = parseText(R"(mir 1
      input %x: f32[n]
      %negated = Neg %x
      %y = Pack %x, %negated {type = sequence<f32>}
      output "y" = %y)");
  Context context = contextFor(graph);
  const Tensor first = context.run(std::array{floats({1, 2})})[0];
  context.run(std::array{floats({3, 4})});
  EXPECT_EQ(first, Tensor::holding(Container::Sequence, ElementType::F32,
                                   {floats({1, 2}), floats({-1, -2})}));
}

TEST(Scan, StatesMayTradePlaces) {
  const Graph graph = parseText(R"(mir 1
      input %steps: f32[n]
      body ^0
        input %a: f32[1]
        input %b: f32[1]
        input %step: f32
        %sum = Add %a, %b
        output "0" = %b
        output "1" = %sum
      end
      %a, %b = Scan f32[1](0), f32[1](1), %steps {body = ^0, states = 2}
      output "a" = %a)");
  EXPECT_EQ(toText(parseText(toText(graph))), toText(graph));
  Context context = contextFor(graph);
  for (const auto& [trips, fibonacci] : {std::pair(10, 55.0), {0, 0.0}, {7, 13.0}}) {
    const Tensor steps(ElementType::F32, {trips});
    EXPECT_EQ(context.run({&steps, 1})[0], floats({fibonacci}));
  }
}

}  // namespace
}  // namespace mir::test
