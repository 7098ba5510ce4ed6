#include "mir-cpu-backend/cpu_test.h"
#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/program.h"

namespace mir::test {
namespace {

std::vector<Bindings> productSizes(std::initializer_list<std::array<int64_t, 3>> triples) {
  std::vector<Bindings> all;
  for (const auto& [m, n, k] : triples) all.push_back(sizes({{"m", m}, {"n", n}, {"k", k}}));
  return all;
}

// Edge tiles of each kind, few rows, empty axes, and each size past its block.
std::vector<Bindings> awkwardSizes() {
  return productSizes({{1, 1, 1},
                       {0, 5, 3},
                       {4, 0, 3},
                       {5, 7, 0},
                       {1, 300, 130},
                       {2, 70, 61},
                       {3, 17, 100},
                       {4, 9, 100},
                       {5, 33, 130},
                       {7, 290, 19},
                       {12, 1100, 17},
                       {13, 65, 400},
                       {30, 1, 70},
                       {200, 140, 390},
                       {400, 20, 9},
                       {14, 2100, 5}});
}

TEST(CpuProduct, EveryLayoutOfOperandsAndResult) {
  for (int flags = 0; flags < 8; ++flags) {
    const auto swapped = [&](int bit, const char* yes, const char* no) {
      return (flags >> bit & 1) != 0 ? yes : no;
    };
    check(fmt::format("input %a: f32[{}]\ninput %b: f32[{}]\n%y = FullyConnected %a, %b {{scale = "
                      "0.5, perm_a = {}, perm_b = {}, perm_result = {}}}",
                      swapped(0, "k, m", "m, k"), swapped(1, "n, k", "k, n"),
                      swapped(0, "[1, 0]", "[]"), swapped(1, "[1, 0]", "[]"),
                      swapped(2, "[1, 0]", "[]")),
          awkwardSizes(), kLongSums);
  }
}

TEST(CpuProduct, EveryEdgeTile) {
  std::vector<Bindings> all;
  for (int64_t m = 1; m <= 6; ++m) {
    for (const int64_t n : {1, 3, 4, 7, 8, 13, 16, 21, 32, 38, 48, 63, 64, 129})
      all.push_back(sizes({{"m", m}, {"n", n}}));
  }
  check(R"(input %a: f32[m, 7]
           input %b: f32[7, n]
           input %c: f32[n]
           %y = FullyConnected %a, %b, %c {epilogue = Relu(Add($0, $1))})",
        all);
}

TEST(CpuProduct, BiasResidualAndActivationInEveryPath) {
  for (const char* perm : {"[]", "[1, 0]"}) {
    check(fmt::format(R"(input %a: f32[m, k]
                         input %b: f32[{}]
                         input %bias: f32[n]
                         input %residual: f32[m, n]
                         input %gain: f32[m, 1]
                         %p = FullyConnected %a, %b {{perm_b = {}}}
                         %q = Add %bias, %p
                         %r = Add %q, %residual
                         %s = Relu %r
                         %t = Mul %s, %gain
                         %y = Gelu %t)",
                      perm[1] == ']' ? "k, n" : "n, k", perm),
          awkwardSizes(), kLongSums);
  }
}

TEST(CpuProduct, PackedWeightsServeAnyNumberOfRows) {
  for (const Extents& shape : {Extents{5, 3}, Extents{400, 150}}) {
    Graph graph;
    const Value x =
        graph.addInput("x", {ElementType::F32, {Dim::symbol("batch"), Dim::symbol("m"), shape[0]}});
    const Value weights = constant(graph, randomTensor(ElementType::F32, shape, 7));
    const Value stored = constant(graph, randomTensor(ElementType::F32, {shape[1], shape[0]}, 8));
    graph.addOutput("plain", fullyConnected(x, weights) +
                                 constant(graph, randomTensor(ElementType::F32, {shape[1]}, 9)));
    graph.addOutput("transposed", transposeMatrices(fullyConnected(x, transposeMatrices(stored))));
    std::vector<std::vector<Tensor>> inputSets;
    for (const int64_t m : {0, 1, 2, 5, 13, 100}) {
      for (const int64_t batch : {1, 2})
        inputSets.push_back(randomInputs(graph, sizes({{"batch", batch}, {"m", m}})));
    }
    checkOn(graph, inputSets, kLongSums);
  }
}

TEST(CpuProduct, ALargeTermOfASmallProductSwallowsOnlyItsNeighbours) {
  constexpr int64_t kDepth = 512;
  std::vector<double> terms(kDepth, 1);
  terms[0] = 0x1p24;
  Graph graph;
  const Value x = graph.addInput("x", {ElementType::F32, {1, kDepth}});
  const std::vector<double> weights(kDepth * 16, 1);
  graph.addOutput(
      "y",
      fullyConnected(x, constant(graph, Tensor::ofReals(ElementType::F32, {kDepth, 16}, weights))));
  // One long sum would lose every 1, and be 3e-5 short.
  checkOn(graph, {{Tensor::ofReals(ElementType::F32, {1, kDepth}, terms)}});
}

// These are around the size of a second-level cache, and so are read backward on every other run.
TEST(CpuProduct, WeightsThatAreReadAgainGiveTheSameBits) {
  for (const int64_t columns : {1100, 4500}) {
    Graph graph;
    const Value x = graph.addInput("x", {ElementType::F32, {1, 128}});
    const Tensor weights = randomTensor(ElementType::F32, {128, columns}, 7);
    graph.addOutput("y", fullyConnected(x, constant(graph, weights)));
    const std::vector<Tensor> inputs = randomInputs(graph);
    for (const auto& [name, backend] : cpuBackends()) {
      SCOPED_TRACE(name);
      const Program program(graph.clone(), backend, evaluateOp);
      Context context(program);
      const std::vector<Tensor> first = context.run(inputs);
      expectAgreement(first, interpretEach(graph, {inputs})[0], kLongSums);
      expectAgreement(context.run(inputs), first, {0, 0});
    }
  }
}

TEST(CpuProduct, BatchAxesPermuteAndBroadcastByStrides) {
  check(R"(input %a: f32[5, p, 1, 4]
           input %b: f32[q, 3, 6, 4]
           %y = FullyConnected %a, %b {perm_a = [1, 2, 0, 3], perm_b = [0, 1, 3, 2], perm_result = [3, 2, 0, 1]})",
        {sizes({{"p", 2}, {"q", 2}}), sizes({{"p", 1}, {"q", 4}}), sizes({{"p", 3}, {"q", 1}}),
         sizes({{"p", 0}, {"q", 1}})});
}

TEST(CpuProduct, OperandsWithNoUnitStride) {
  check(R"(input %a: f32[20, 30]
           input %b: f32[15, 40]
           %c = Slice %a {axis = 1, start = 29, extent = 15, step = -2}
           %d = Slice %b {axis = 1, start = 0, extent = 13, step = 3}
           %y = FullyConnected %c, %d)");
}

TEST(CpuProduct, EveryElementType) {
  const std::vector<Bindings> some =
      productSizes({{1, 70, 33}, {3, 2, 0}, {15, 131, 7}, {270, 5, 800}});
  for (const char* type : {"f16", "bf16", "f64", "i16", "u16", "i32", "u32", "i64", "u64"}) {
    check(fmt::format("input %a: {0}[2, m, k]\ninput %b: {0}[n, k]\n%p = FullyConnected %a, %b "
                      "{{perm_b = [1, 0]}}\n%y = Relu %p",
                      type),
          some, kLongSums);
  }
}

TEST(CpuProduct, EightBitExtremesDoNotSaturate) {
  const Graph graph = graphOf(R"(input %a: u8[m, k]
                                 input %b: i8[k, n]
                                 %p = FullyConnected %a, %b
                                 %y = Cast %p {to = f32}
                                 %q = FullyConnected %b, %b {perm_a = [1, 0]}
                                 output "y" = %y
                                 output "q" = %q)");
  std::vector<std::vector<Tensor>> inputSets;
  for (const Bindings& bindings :
       productSizes({{1, 70, 33}, {3, 2, 0}, {15, 131, 7}, {20, 5, 801}})) {
    std::vector<Tensor>& inputs = inputSets.emplace_back(randomInputs(graph, bindings));
    for (uint8_t& x : inputs[0].elements<uint8_t>()) x = 255 - x;
    for (int8_t& x : inputs[1].elements<int8_t>()) x = static_cast<int8_t>(x < 0 ? -128 : 127 - x);
  }
  checkOn(graph, inputSets, {0, 0});
}

TEST(CpuProduct, AZeroScaleKeepsNaN) {
  for (const ElementType type : {ElementType::F32, ElementType::F64}) {
    const Graph graph = graphOf(
        fmt::format("input %a: {0}[2, 2]\n%y = FullyConnected %a, %a {{scale = 0}}", nameOf(type)));
    checkOn(graph, {{reals({2, 2}, {NAN, 0, 0, 1}, type)}});
  }
}

}  // namespace
}  // namespace mir::test
