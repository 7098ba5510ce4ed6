#include <cmath>

#include "mir-cuda-backend/cuda_test.h"

namespace mir::test {
namespace {

using enum ElementType;

TEST(CudaWindows, UnfoldedPointwiseAndDirectConvolutions) {
  for (const auto& [weights, groups] :
       {std::pair("16, 3, 2, 3", 2), {"12, 1, 3, 3", 6}, {"9, 6, 1, 1", 1}}) {
    for (const char* window :
         {"strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]",
          "strides = [2, 1], dilations = [1, 2], pads_before = [1, 5], pads_after = [2, 0]"}) {
      check(fmt::format(R"(input %x: f32[2, 6, a, b]
                           input %w: f32[{}]
                           input %bias: f32[2, 1, 1, 1]
                           %y = Conv %x, %w, %bias {{{}, groups = {}, epilogue = Relu(Add($0, $1))}})",
                        weights, window, groups),
            {{3, 3}, {8, 11}});
    }
  }
}

TEST(CudaWindows, PoolsWithAnOverhangingWindow) {
  for (const auto& [type, kind] :
       {std::pair("i8", "max"), {"f32", "mean"}, {"f16", "padded_mean"}}) {
    check(fmt::format(R"(input %x: {}[a, b, 6, 5]
        %y = Pool %x {{kind = {}, kernel = [3, 2], strides = [2, 2], dilations = [1, 1], pads_before = [1, 0], pads_after = [1, 0], extents = [4, 3]}})",
                      type, kind),
          {{1, 1}, {2, 7}});
  }
}

constexpr const char* kBlock = R"(input %x: {0}[2, 3, a, b]
    %first = Conv %x, random {0}[16, 3, 3, 3], random {0}[16, 1, 1] {{{1}, epilogue = Relu(Add($0, $1))}}
    %pooled = Pool %first {{kind = max, kernel = [3, 3], {1}, extents = [a, b]}}
    %depthwise = Conv %pooled, random {0}[16, 1, 3, 3] {{{1}, groups = 16, epilogue = Tanh($0)}}
    %grouped = Conv %depthwise, random {0}[16, 8, 3, 3] {{{1}, groups = 2, epilogue = Tanh($0)}}
    %y = Conv %grouped, random {0}[16, 16, 1, 1], random {0}[16, 1, 1], %first {{strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0], epilogue = Relu(Add(Add($0, $1), $2))}})";
constexpr const char* kSame =
    "strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]";

TEST(CudaWindows, ABlockOfLayersWithAndWithoutCudnn) {
  for (const char* variable : {"MIR_UNUSED", "MIR_CUDA_NO_CUDNN", "MIR_EMULATED_CUDA_NO_CUDNN"}) {
    const Setting setting(variable, "1");
    const int64_t before = callsOf("cudnnBackendExecute");
    check(fmt::format(fmt::runtime(kBlock), "f32", kSame), {{1, 1}, {5, 6}});
    check(fmt::format(fmt::runtime(kBlock), "f16", kSame), {{5, 6}}, {5e-2, 5e-2});
    const bool isUsed = hasCudnn() && variable == std::string_view("MIR_UNUSED");
    EXPECT_TRUE(!isEmulated() || (callsOf("cudnnBackendExecute") > before) == isUsed);
  }
}

TEST(CudaWindows, LayersStayChannelsLastAndNoFilterIsCopiedOnARun) {
  const Program program = compiled(fmt::format(fmt::runtime(kBlock), "f16", kSame));
  std::vector<std::string> kinds;
  for (const Step& step : program.plan().steps) {
    kinds.push_back(step.kind);
    EXPECT_TRUE(step.kind == "Copy" || step.results[0].strides[1] == 1);
  }
  EXPECT_THAT(kinds, testing::ElementsAre("Conv", "Pool", "Conv", "Conv", "Conv", "Copy"));
}

TEST(CudaWindows, OneAndThreeSpatialAxes) {
  for (const char* without : {"0", "1"}) {
    const Setting setting("MIR_CUDA_NO_CUDNN", without);
    check(R"(input %x: f32[2, 10, a]
             %y = Conv %x, random f32[8, 10, 3] {strides = [2], dilations = [2], pads_before = [3], pads_after = [0]})",
          {{2, 0}, {9, 0}});
    check(R"(input %x: f64[1, 2, a, 3, b]
             %y = Conv %x, random f64[8, 2, 2, 2, 2] {strides = [1, 1, 2], dilations = [1, 1, 1], pads_before = [0, 1, 0], pads_after = [0, 1, 1]})",
          {{3, 4}});
  }
}

TEST(CudaWindows, PaddingThatDependsOnASymbolAloneIsBoundAgain) {
  check(R"(input %x: f32[1, 8, 6]
           input %other: f32[a]
           %y = Conv %x, random f32[8, 8, 3] {strides = [1], dilations = [1], pads_before = [min(a, 2)], pads_after = [2 - min(a, 2)]})",
        {{0, 0}, {2, 0}, {1, 0}});
}

TEST(CudaWindows, NaNStaysInItsWindowsAndSurvivesRelu) {
  const Graph graph = graphOf(fmt::format(R"(input %x: f16[1, 16, 8, 8]
      %y = Conv %x, random f16[16, 16, 3, 3] {{{}, epilogue = Relu($0)}})",
                                          kSame));
  std::vector<Tensor> inputs = randomInputs(graph);
  inputs[0].set(27, Scalar::ofReal(NAN));
  expectBackendAgrees(gpu(), graph, {inputs}, kHalf);
}

TEST(CudaConv, AnEpilogueOfLowerRank) {
  check(R"(input %x: f32[1, 2, 5]
      input %gain: f32[]
      %y = Conv %x, random f32[8, 2, 3], %gain {strides = [1], dilations = [1], pads_before = [1], pads_after = [1], epilogue = Mul($0, $1)})",
        {{1, 1}});
}

}  // namespace
}  // namespace mir::test
