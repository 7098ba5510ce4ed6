#include "mir/decoder.h"

#include "mir-cuda-backend/cuda_test.h"

namespace mir::test {
namespace {

using enum ElementType;

TEST(CudaDecoder, TheCacheGrowsInPlaceOnTheDevice) {
  const Graph graph = graphOf(R"(input %x: f32[2, new, 8]
      input %past: f32[2, old, 8]
      %all = Concat %past, %x {axis = 1}
      %y = Attention %x, %all, %all
      output "y" = %y
      output "present" = %all)");
  Decoder decoder(Program(graph.clone(), gpu(), evaluateOp, std::array{Tie{"present", "past"}}));
  Tensor past(F32, {2, 0, 8});
  for (const int64_t length : {62, 1, 1, 1, 5}) {
    const Tensor x = randomTensor(F32, {2, length, 8}, past.size());
    const std::vector<Tensor> want = interpret(graph, std::array{x, past});
    expectAgreement(decoder.run(std::array{x}), {want[0]});
    past = want[1];
  }
  expectAgreement({decoder.cache(0)}, {past});
}

TEST(CudaDecoder, RowsUpdateTheirCacheFromStartsOfTheirOwn) {
  const Graph graph = graphOf(R"(input %x: f16[2, 3, new, 8]
      input %starts: i64[2]
      input %past: f16[2, 3, old, 8]
      %all = UpdateCache %past, %x, %starts {extent = old + new}
      output "present" = %all)");
  Decoder decoder(Program(graph.clone(), gpu(), evaluateOp, std::array{Tie{"present", "past"}}));
  Tensor past(F16, {2, 3, 0, 8});
  for (const int64_t length : {62, 1, 1, 5}) {
    const int64_t old = past.shape()[2];
    const std::vector inputs = {randomTensor(F16, {2, 3, length, 8}, old),
                                integers({2}, {old, old - 2}), past};
    expectBackendAgrees(gpu(), graph, {inputs});
    decoder.run(std::span(inputs).first(2));
    past = interpret(graph, inputs)[0];
    expectAgreement({decoder.cache(0)}, {past});
  }
}

// A mask, positions, packed and float weights, two caches, and a token.
constexpr std::string_view kDecoder = R"(input %ids: i64[1, new]
    input %mask: i64[1, total]
    input %past_k: f16[1, 2, old, 16]
    input %past_v: f16[1, 2, old, 16]
    %count = Iota {extent = old + new}
    %positions = Slice %count {axis = 0, start = old, extent = new, step = 1}
    %words = Gather random f16[50, 32], %ids {axis = 0}
    %places = Gather random f16[200, 32], %positions {axis = 0}
    %sum = Add %words, %places
    %x = Norm %sum {epsilon = 1e-5}
    %projected = PackedProduct %x, random u8[32, 1, 16], random f16[32, 1], random u8[32, 1] {depth = 32, bits = 4, block = 32, epilogue = Tanh($0)}
    %split = Reshape %projected {shape = [1, new, 2, 16]}
    %heads = Transpose %split {perm = [0, 2, 1, 3]}
    %negated = Neg %heads
    %k = Concat %past_k, %heads {axis = 2}
    %v = Concat %past_v, %negated {axis = 2}
    %bias = Cast %mask {to = f16}
    %mixed = Attention %heads, %k, %v, %bias {scale = 0.25, scores = Add($0, $1)}
    %merged = Transpose %mixed {perm = [0, 2, 1, 3]}
    %rows = Reshape %merged {shape = [1, new, 32]}
    %logits = FullyConnected %rows, random f16[32, 50]
    %token = TopK %logits {count = 1}
    %best = Reduce %logits {kind = max, axes = [2]}
    output "token" = %token
    output "best" = %best
    output "present_k" = %k
    output "present_v" = %v)";

TEST(CudaDecoder, AHundredStepsReplayOneGraphAndCopyOnlyTheirOutputs) {
  const Setting arena("MIR_CUDA_SEPARATE_BUFFERS", "0");
  const Graph graph = graphOf(kDecoder);
  const Program program(graph.clone(), gpu(), evaluateOp,
                        std::array{Tie{"present_k", "past_k"}, Tie{"present_v", "past_v"}});
  for (size_t step = 0; step < program.plan().steps.size(); ++step)
    EXPECT_FALSE(program.isFallback(step));

  Decoder decoder(program);
  std::vector<Tensor> past(2, Tensor(F16, {1, 2, 0, 16}));
  const auto step = [&](const Tensor& ids) {
    const Tensor mask = randomTensor(I64, {1, decoder.length() + ids.size()}, 0);
    const std::vector<Tensor> want = interpret(graph, std::array{ids, mask, past[0], past[1]});
    const std::vector<Tensor> got = decoder.run(std::array{ids, mask});
    expectAgreement({got[1]}, {want[1]}, kHalf);
    past = {want[2], want[3]};
  };
  step(integers({1, 3}, {4, 9, 2}));

  const auto counts = [] {
    return std::vector{callsOf("cuStreamBeginCapture"), callsOf("cuGraphLaunch"),
                       callsOf("bytes to the host")};
  };
  const std::vector<int64_t> before = counts();
  constexpr int kSteps = 100;
  for (int i = 0; i < kSteps; ++i) step(integers({1, 1}, {i % 50}));
  // The first is launched directly. The caches outgrow their room on the way.
  const std::vector<int64_t> expected = {before[0] + 1, before[1] + kSteps - 1,
                                         before[2] + kSteps * (8 + 2)};
  if (isEmulated()) {
    EXPECT_EQ(counts(), expected);
  }
  expectAgreement({decoder.cache(0), decoder.cache(1)}, past, kHalf);
}

}  // namespace
}  // namespace mir::test
