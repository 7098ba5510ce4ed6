#include <cmath>

#include "mir-cuda-backend/cuda_test.h"

namespace mir::test {
namespace {

using enum ElementType;

TEST(CudaAttention, MasksSharedHeadsAndSingleQueries) {
  for (const std::string_view type : {"f32", "f16"}) {
    check(fmt::format(R"(input %q: {0}[2, 3, a, 24]
                         input %k: {0}[2, 1, b, 24]
                         input %v: {0}[2, 1, b, 40]
                         input %bias: {0}[2, 1, 1, b]
                         input %keep: bool[a, b]
                         %o = Attention %q, %k, %v, %bias, %keep {{scale = 0.2, scores = Select($2, $0, $1)}}
                         %y = Transpose %o {{perm = [0, 2, 1, 3]}})",
                      type),
          {{1, 1}, {1, 300}, {1, 65}, {66, 131}, {1, 0}, {0, 3}, {3, 0}, {5, 7}, {16, 48}},
          type == "f16" ? kHalf : kSums);
  }
}

TEST(CudaAttention, AFullyMaskedRowKeepsItsSpellingsAnswer) {
  for (const char* zeroNaN : {"true", "false"}) {
    const Graph graph = graphOf(fmt::format(R"(input %x: f32[3, a, 4]
        input %mask: f32[3, 1, 1]
        %y = Attention %x, %x, %x, %mask {{scores = Add($0, $1), zero_nan = {}}})",
                                            zeroNaN));
    const Tensor mask = reals({3, 1, 1}, {0, -HUGE_VAL, -3.4e38});
    expectBackendAgrees(
        gpu(), graph,
        {{randomTensor(F32, {3, 1, 4}, 0), mask}, {randomTensor(F32, {3, 3, 4}, 0), mask}});
  }
}

// The first tiles and splits are wholly masked in one row, all are in the next, and one score is
// infinite in the last.
TEST(CudaAttention, KeysThatGoInPartsMayAllBeMasked) {
  constexpr int64_t kKeys = 200;
  Tensor mask(F16, {3, 1, kKeys});
  for (int64_t key = 0; key < 2 * kKeys; ++key) {
    if (key < 150 || key >= kKeys) mask.set(key, Scalar::ofReal(-HUGE_VAL));
  }
  mask.set(2 * kKeys + 70, Scalar::ofReal(HUGE_VAL));
  for (const char* zeroNaN : {"true", "false"}) {
    const Graph graph = graphOf(fmt::format(R"(input %q: f16[3, a, 8]
        input %k: f16[3, 200, 8]
        input %mask: f16[3, 1, 200]
        %y = Attention %q, %k, %k, %mask {{scores = Add($0, $1), zero_nan = {}}})",
                                            zeroNaN));
    const Tensor keys = randomTensor(F16, {3, kKeys, 8}, 1);
    expectBackendAgrees(gpu(), graph,
                        {{randomTensor(F16, {3, 1, 8}, 0), keys, mask},
                         {randomTensor(F16, {3, 2, 8}, 0), keys, mask}},
                        kHalf);
  }
}

TEST(CudaAttention, WideHeadsAndWideValues) {
  for (const auto& [type, depth, columns] :
       {std::tuple("bf16", 128, 128), {"f16", 64, 64}, {"f32", 5, 150}}) {
    check(fmt::format(R"(input %q: {0}[a, {1}]
                         input %k: {0}[b, {1}]
                         input %v: {0}[b, {2}]
                         %y = Attention %q, %k, %v {{scale = 0.25}})",
                      type, depth, columns),
          {{1, 70}, {17, 70}}, kHalf);
  }
}

TEST(CudaAttention, HalfPrecisionIsOneKernelFromSm80On) {
  if (!isEmulated()) GTEST_SKIP();
  for (const auto& [architecture, products] : {std::pair("80", 0), {"75", 2}}) {
    const Setting setting("MIR_EMULATED_CUDA_ARCHITECTURE", architecture);
    const Program program =
        compiled("input %x: f16[5, 8]\n%y = Attention %x, %x, %x", createCudaBackend());
    const std::vector<Tensor> inputs = randomInputs(program.graph());
    const int64_t before = callsOf("cublasLtMatmul");
    expectAgreement(Context(program).run(inputs), interpret(program.graph(), inputs), kHalf);
    EXPECT_EQ(callsOf("cublasLtMatmul") - before, products);
  }
}

TEST(CudaAttention, LongSequencesWithoutAMaskGoToCudnn) {
  if (!hasCudnn()) GTEST_SKIP();
  const Program program = compiled(R"(input %x: f16[1, 512, 2, 8]
      %heads = Transpose %x {perm = [0, 2, 1, 3]}
      %o = Attention %heads, %heads, %heads {scale = 2}
      %y = Transpose %o {perm = [0, 2, 1, 3]})");
  const std::vector<Tensor> inputs = randomInputs(program.graph());
  const std::vector<Tensor> want = interpret(program.graph(), inputs);
  const int64_t before = callsOf("cudnnBackendExecute");
  Context context(program);
  for (int run = 0; run < (isEmulated() ? 1 : 3); ++run)
    expectAgreement(context.run(inputs), want, kHalf);
  EXPECT_TRUE(!isEmulated() || callsOf("cudnnBackendExecute") == before + 1);
}

}  // namespace
}  // namespace mir::test
