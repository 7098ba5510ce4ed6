#include <cmath>
#include <random>

#include "mir-cuda-backend/cuda_test.h"
#include "mir/builder.h"

namespace mir::test {
namespace {

using enum ElementType;

Tensor anyBytes(ElementType element, const Extents& shape, uint32_t seed) {
  std::mt19937 random(seed);
  Tensor bytes(element, shape);
  for (uint8_t& byte : bytes.elements<uint8_t>()) byte = static_cast<uint8_t>(random());
  return bytes;
}

constexpr const char* kLayer = R"(input %x: {0}[2, a, b]
    input %w: {0}[b, 24]
    input %bias: {0}[24]
    input %skip: {0}[2, a, 24]
    %y = FullyConnected %x, %w, %bias, %skip {{scale = 0.5, epilogue = {1}(Add(Add($0, $1), $2))}})";

TEST(CudaProduct, EpiloguesWithAndWithoutLt) {
  for (const char* declines : {"", "1"}) {
    const Setting setting("MIR_EMULATED_CUDA_NO_LT", declines);
    for (const auto& [type, last] :
         {std::pair("f32", "Gelu"), {"f32", "Relu"}, {"f64", "Relu"}, {"f16", "Relu"}}) {
      check(fmt::format(fmt::runtime(kLayer), type, last), {{1, 1}, {3, 0}, {0, 3}, {7, 33}},
            type == std::string_view("f16") ? kHalf : kTight);
    }
  }
}

TEST(CudaProduct, BiasAndResidualGoIntoTheCall) {
  if (!isEmulated()) GTEST_SKIP();
  const Program program = compiled(fmt::format(fmt::runtime(kLayer), "f32", "Relu"));
  const int64_t products = callsOf("cublasLtMatmul");
  const int64_t kernels = callsOf("cuLaunchKernel");
  Context(program).run(randomInputs(program.graph(), sizes({{"a", 5}, {"b", 8}})));
  EXPECT_EQ(callsOf("cublasLtMatmul") - products, 1);
  EXPECT_EQ(callsOf("cuLaunchKernel") - kernels, 1);
}

// The rows of both results are aligned to one element, so only the biases tell the two apart.
TEST(CudaProduct, AnAlgorithmIsNotReusedForALessAlignedBias) {
  check(R"(input %x: f32[a, b]
           input %w: f32[b, 3]
           input %biases: f32[4]
           %aligned = Slice %biases {axis = 0, start = 0, extent = 3, step = 1}
           %shifted = Slice %biases {axis = 0, start = 1, extent = 3, step = 1}
           %first = FullyConnected %x, %w, %aligned {epilogue = Add($0, $1)}
           %second = FullyConnected %x, %w, %shifted {scale = 2, epilogue = Add($0, $1)}
           output "first" = %first
           output "second" = %second)",
        {{2, 4}});
}

TEST(CudaProduct, NaNSurvivesReluAndAScaleOfZero) {
  for (const char* attribute : {"epilogue = Relu($0)", "scale = 0"}) {
    const Graph graph =
        graphOf(fmt::format("input %x: f32[2, 2]\n%y = FullyConnected %x, %x {{{}}}", attribute));
    expectBackendAgrees(gpu(), graph, {{reals({2, 2}, {NAN, 1, 2, -3})}});
  }
}

TEST(CudaProduct, PermutedAndBroadcastBatchesOfEveryType) {
  for (const auto& [left, right] :
       {std::pair("f32", "f32"), {"bf16", "bf16"}, {"u8", "i8"}, {"i64", "i64"}}) {
    for (const char* result : {"[]", "[0, 2, 1, 3]", "[1, 0, 3, 2]", "[3, 2, 1, 0]"}) {
      check(fmt::format(R"(input %x: {}[2, a, 3, b]
                           input %w: {}[2, 1, 8, b]
                           %y = FullyConnected %x, %w {{perm_a = [0, 2, 1, 3], perm_b = [0, 1, 3, 2], perm_result = {}}})",
                        left, right, result),
            {{1, 1}, {5, 3}, {66, 24}});
    }
  }
}

TEST(CudaProduct, MoreBatchesThanAGridHolds) {
  check("input %x: f32[a, 1, b]\ninput %w: f32[a, b, 1]\n%y = FullyConnected %x, %w", {{70000, 2}});
}

TEST(CudaProduct, ReducedPrecisionIsOptIn) {
  if (!isEmulated()) GTEST_SKIP() << "a real cuBLAS is free to keep full precision";
  const auto square = [](CudaOptions::Precision precision) {
    Context context(compiled("input %x: f32[1, 1]\n%y = FullyConnected %x, %x",
                             createCudaBackend({.precision = precision})));
    return context.run(std::array{reals({1, 1}, {1 + 0x1p-15})})[0].toReals()[0];
  };
  EXPECT_GT(square(CudaOptions::Precision::Full), 1);
  EXPECT_EQ(square(CudaOptions::Precision::TF32), 1);
}

TEST(CudaProduct, BytesOfAnySignGoToLtIfTheWeightsAreConstant) {
  for (const ElementType left : {U8, I8}) {
    for (const ElementType right : {U8, I8}) {
      Graph graph;
      const Value x = graph.addInput("x", {left, {2, 5, 32}});
      const Value sums = fullyConnected(x, constant(graph, anyBytes(right, {32, 16}, 1)));
      graph.addOutput("y", cast(sums, F32) * constant(graph, randomTensor(F32, {16}, 2)));
      const int64_t before = callsOf("cublasLtMatmul");
      expectBackendAgrees(gpu(), graph, {{anyBytes(left, {2, 5, 32}, 3)}}, {0, 0});
      EXPECT_TRUE(!isEmulated() || callsOf("cublasLtMatmul") > before);
    }
  }
  check("input %x: u8[a, 7]\n%y = FullyConnected %x, random i8[7, 3]", {{5, 0}});
}

struct Packing {
  ElementType element;
  int64_t bits, block, depth;
  ElementType zeroPoints = U8;
};

Graph packedLayer(const Packing& packing, int64_t columns) {
  const auto [element, bits, block, depth, zeroPoints] = packing;
  const int64_t blocks = (depth + block - 1) / block;
  Graph graph;
  const Value x = graph.addInput("x", {element, {Dim::symbol("a"), depth}});
  const Value scales = constant(graph, randomTensor(element, {columns, blocks}, 2)) / (1 << bits);
  const Value product =
      graph.add(ops::PackedProduct{.depth = depth, .bits = bits, .block = block},
                {x, constant(graph, anyBytes(U8, {columns, blocks, block * bits / 8}, 1)), scales,
                 constant(graph, randomTensor(zeroPoints, {columns, blocks}, 3))});
  const Value bias = constant(graph, randomTensor(element, {columns}, 4));
  graph.addOutput("y", apply(Function::Silu, {product + bias}));
  return graph;
}

TEST(CudaPackedProduct, EveryWidthAndBlockForOneFewAndManyRows) {
  const Setting slice("MIR_CUDA_SLICE_KIB", "1");
  for (const Packing& packing :
       {Packing{F16, 4, 32, 96}, {F32, 4, 24, 50, F32}, {F32, 8, 128, 1100}, {F64, 2, 16, 7}}) {
    SCOPED_TRACE(fmt::format("{} bits in blocks of {}", packing.bits, packing.block));
    const Graph graph = packedLayer(packing, 21);
    std::vector<std::vector<Tensor>> inputs;
    for (const int64_t rows : {0, 1, 7, 11})
      inputs.push_back(randomInputs(graph, sizes({{"a", rows}})));
    expectBackendAgrees(gpu(), graph, inputs, packing.element == F16 ? kHalf : kSums);
  }
}

TEST(CudaPackedProduct, WeightsStayPackedAndOneRowIsOneKernel) {
  const Program program(optimized(packedLayer({F16, 4, 32, 256}, 64)), gpu(), evaluateOp);
  ASSERT_EQ(program.plan().steps.size(), 1U);
  EXPECT_EQ(program.plan().constantBehind(program.plan().steps[0].operands[1])->byteSize(),
            64 * 256 / 2U);
  const int64_t before = callsOf("cuLaunchKernel") + callsOf("cublasLtMatmul");
  Context(program).run(randomInputs(program.graph(), sizes({{"a", 1}})));
  EXPECT_TRUE(!isEmulated() || callsOf("cuLaunchKernel") + callsOf("cublasLtMatmul") == before + 1);
}

TEST(CudaPackedProduct, WeightsThatAreNotAligned) {
  check(R"(input %x: f16[a, 32]
           input %bytes: u8[49]
           %shifted = Slice %bytes {axis = 0, start = 1, extent = 48, step = 1}
           %w = Reshape %shifted {shape = [3, 1, 16]}
           %y = PackedProduct %x, %w, random f16[3, 1], random u8[3, 1] {depth = 32, bits = 4, block = 32})",
        {{1, 0}}, kHalf);
}

}  // namespace
}  // namespace mir::test
