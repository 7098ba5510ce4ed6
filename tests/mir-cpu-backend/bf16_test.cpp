#include <cmath>

#include "mir-cpu-backend/cpu_test.h"
#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/program.h"

namespace mir::test {
namespace {

using enum ElementType;

Tensor rounded(const Tensor& x) {
  return Tensor::ofReals(F32, x.shape(), Tensor::ofReals(BF16, x.shape(), x.toReals()).toReals());
}

// With inputs that are bfloat16 already, every CPU must give the float32 result of rounded weights.
void expectRoundedWeights(const Type& input, const Extents& shape, auto layer,
                          const std::vector<Bindings>& sizeSets) {
  const auto graphWith = [&](const Tensor& weights) {
    Graph graph;
    graph.addOutput("y", layer(graph.addInput("x", input), constant(graph, weights)));
    return graph;
  };
  const Tensor weights = randomTensor(F32, shape, 3);
  const Graph graph = graphWith(weights);
  std::vector<std::vector<Tensor>> inputSets;
  for (const Bindings& bindings : sizeSets)
    inputSets.push_back({rounded(randomInputs(graph, bindings)[0])});
  const auto expected = interpretEach(graphWith(rounded(weights)), inputSets);
  for (const auto& [name, backend] : makeCpuBackends(true)) {
    SCOPED_TRACE(name);
    expectBackendGives(backend, graph, inputSets, expected, kLongSums);
  }
}

TEST(CpuBf16, ProductsRoundTheirWeightsAndSumInFloat32) {
  for (const auto& [depth, columns] : {std::pair(1, 1), {7, 150}, {40, 64}, {1601, 21}}) {
    std::vector<Bindings> rows;
    for (const int64_t m : {1, 2, 3, 11, 40}) rows.push_back(sizes({{"m", m}}));
    expectRoundedWeights(
        {F32, {Dim::symbol("m"), depth}}, {depth, columns},
        [](Value x, Value weights) { return apply(Function::Relu, {fullyConnected(x, weights)}); },
        rows);
  }
}

TEST(CpuBf16, ConvolutionsRoundTheirWeights) {
  for (const int64_t side : {1, 3}) {
    const ops::Window window = {
        .strides = {1, 1}, .dilations = {1, 1}, .padsBefore = {side / 2, 0}, .padsAfter = {0, 0}};
    expectRoundedWeights({F32, {2, 3, 6, Dim::symbol("width")}}, {18, 3, side, side},
                         [&](Value x, Value weights) {
                           return x.graph().add(ops::Conv{window}, {x, weights});
                         },
                         {sizes({{"width", 3}}), sizes({{"width", 14}})});
  }
}

TEST(CpuBf16, AnOddDepthDoesNotReadTheNextRow) {
  const Graph graph = graphOf("input %x: f32[2, 3]\n%y = FullyConnected %x, random f32[3, 4]");
  for (const auto& [name, backend] : makeCpuBackends(true)) {
    const std::vector inputs = {reals({2, 3}, {0, 0, 0, NAN, 1, 1})};
    const std::vector y =
        Context(Program(graph.clone(), backend, evaluateOp)).run(inputs)[0].toReals();
    EXPECT_THAT(std::vector(y.begin(), y.begin() + 4), testing::Each(0)) << name;
    EXPECT_THAT(std::vector(y.begin() + 4, y.end()), testing::Each(testing::IsNan())) << name;
  }
}

TEST(CpuBf16, AModelsOwnBf16WeightsNeedNoOption) {
  check(R"(input %x: bf16[m, 33]
           %y = FullyConnected %x, random bf16[33, 70])",
        {sizes({{"m", 1}}), sizes({{"m", 15}})}, {1.0 / 128, 1e-5});
}

}  // namespace
}  // namespace mir::test
