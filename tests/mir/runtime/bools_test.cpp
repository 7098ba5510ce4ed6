#include <array>

#include "mir/builder.h"
#include "mir/cpu_backend.h"
#include "mir/interpreter.h"
#include "mir/program.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

using Bytes = std::array<uint8_t, 4>;

constexpr Bytes kGiven = {0, 255, 2, 1};

Tensor boolsAt(const Bytes& bytes) { return Tensor::borrow(ElementType::Bool, {4}, bytes.data()); }

// Adds two outputs, each of which goes wrong if it reads a byte as it is.
void addOutputs(Graph& graph, Value flags) {
  graph.addOutput("number", cast(flags, ElementType::I32));
  graph.addOutput("inverse", apply(Function::Not, {flags}));
}

void expectTruthEverywhere(const Graph& graph, const std::vector<Tensor>& inputs) {
  const std::vector<Tensor> expected = {integers({4}, {0, 1, 1, 1}, ElementType::I32),
                                        integers({4}, {1, 0, 0, 0}, ElementType::Bool)};
  EXPECT_EQ(interpret(graph, inputs), expected);
  Context context(Program(graph.clone(), createCpuBackend({.threads = 1}), evaluateOp));
  EXPECT_EQ(context.run(inputs), expected);
  std::vector<Tensor> outputs = {Tensor(ElementType::I32, {4}), Tensor(ElementType::Bool, {4})};
  context.run(inputs, outputs);
  EXPECT_EQ(outputs, expected);
}

TEST(Bools, AnyByteButZeroOfAnInputIsTrue) {
  Graph graph;
  addOutputs(graph, graph.addInput("x", {ElementType::Bool, {4}}));
  const Bytes bytes = kGiven;
  expectTruthEverywhere(graph, {boolsAt(bytes)});
  EXPECT_EQ(bytes, kGiven);
}

TEST(Bools, AnyByteButZeroWithinASequenceIsTrue) {
  Graph graph;
  const Value list = graph.addInput("x", {ElementType::Bool, {}, Container::Sequence});
  const ops::Item item = {.type = {ElementType::Bool, {4}}, .defines = {}};
  addOutputs(graph, graph.add(item, {list, dimValue(graph, 0)}));
  const Bytes bytes = kGiven;
  expectTruthEverywhere(
      graph, {Tensor::holding(Container::Sequence, ElementType::Bool, {boolsAt(bytes)})});
  EXPECT_EQ(bytes, kGiven);
}

TEST(Bools, AnyByteButZeroOfAConstantIsTrue) {
  Graph graph;
  addOutputs(graph, constant(graph, boolsAt(kGiven)));
  expectTruthEverywhere(graph, {});
}

}  // namespace
}  // namespace mir::test
