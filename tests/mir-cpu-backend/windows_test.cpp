// The windows of mobile, OCR and speech networks, whose channels are few or kept apart.

#include "mir-cpu-backend/cpu_test.h"
#include "mir/interpreter.h"
#include "mir/program.h"
#include "mir/support/denormals.h"

namespace mir::test {
namespace {

const std::vector<Bindings> kImages = {sizes({{"h", 13}, {"w", 13}}),
                                       sizes({{"h", 17}, {"w", 70}})};

std::string convolution(int inputs, int outputs, int groups, int kernel, int stride, int dilation,
                        std::string_view epilogue) {
  return fmt::format(
      "input %x: f32[2, {0}, h, w]\n"
      "%w = Constant {{value = random f32[{1}, {2}, {4}, {4}]}}\n"
      "%b = Constant {{value = random f32[{1}, 1, 1]}}\n"
      "%y = Conv %x, %w, %b {{strides = [{5}, {5}], dilations = [{6}, {6}], pads_before = [{7}, "
      "{7}], pads_after = [{7}, 0], groups = {3}, epilogue = t0 = Add($0, $1); {8}}}",
      inputs, outputs, inputs / groups, groups, kernel, stride, dilation, kernel / 2, epilogue);
}

TEST(CpuDepthwise, EveryKernelStrideAndDilation) {
  for (const int kernel : {3, 5, 7}) {
    for (const auto& [stride, dilation] : {std::pair(1, 1), {2, 1}, {1, 2}, {3, 1}})
      check(convolution(19, 19, 19, kernel, stride, dilation, "Relu(t0)"), kImages, kLongSums);
  }
}

TEST(CpuConv, SmallGroups) {
  for (const int groups : {6, 12})
    check(convolution(24, 24, groups, 3, 1, 1, "Relu(t0)"), kImages, kLongSums);
}

TEST(CpuConv, FewChannelsOnEitherSide) {
  for (const auto& [inputs, outputs] : {std::pair(1, 1), {1, 20}, {3, 17}, {18, 1}, {9, 2}}) {
    for (const int stride : {1, 2})
      check(convolution(inputs, outputs, 1, 5, stride, 1, "Relu(t0)"), kImages, kLongSums);
  }
}

TEST(CpuConv, TheActivationsThatAreDoneInRegisters) {
  for (const char* activation :
       {"Min(Max(t0, f32(0)), f32(6))", "Silu(t0)",
        "Select(Less(t0, f32(0)), Mul(t0, f32(0.1)), t0)",
        "Mul(t0, Min(Max(Add(Mul(t0, f32(0.25)), f32(0.5)), f32(0)), f32(1)))"}) {
    check(convolution(10, 10, 10, 3, 1, 1, activation), kImages, kLongSums);
    check(convolution(10, 18, 1, 1, 1, 1, activation), kImages, kLongSums);
  }
}

TEST(CpuPool, BandsOfLinesAndWindowsThatLieInThePadding) {
  for (const char* kind : {"max", "sum", "mean", "padded_mean"}) {
    for (const int stride : {1, 3, 5}) {
      check(
          fmt::format("input %x: f32[2, 3, h, w]\n%y = Pool %x {{kind = {0}, kernel = [3, 2], "
                      "strides = [{1}, {1}], dilations = [2, 1], pads_before = [6, 3], "
                      "pads_after = [5, 2], extents = [div(h + 6, {1}) + 1, div(w + 3, {1}) + 1]}}",
                      kind, stride),
          {sizes({{"h", 1}, {"w", 1}}), sizes({{"h", 70}, {"w", 130}}),
           sizes({{"h", 9}, {"w", 600}})});
    }
  }
}

TEST(CpuPool, WideWindowsOverFewChannelsAndMany) {
  for (const char* kind : {"max", "mean", "padded_mean"}) {
    for (const int channels : {1, 2, 21}) {
      for (const int stride : {1, 2}) {
        check(fmt::format(
                  "input %x: f32[2, {1}, h, w]\n%y = Pool %x {{kind = {0}, kernel = [9, 5], "
                  "strides = [{2}, {2}], dilations = [1, 2], pads_before = [4, 2], "
                  "pads_after = [4, 2], extents = [div(h - 1, {2}) + 1, div(w - 5, {2}) + 1]}}",
                  kind, channels, stride),
              kImages);
      }
    }
  }
}

float firstResult(const std::shared_ptr<const Backend>& backend, std::string_view weights) {
  Context context(Program(
      graphOf(fmt::format("input %x: f32[1, 2]\n%y = FullyConnected %x, f32[2, 2]({})", weights)),
      backend, evaluateOp));
  return context.run(std::vector{reals({1, 2}, {1, 0})})[0].elements<float>()[0];
}

TEST(CpuSubnormals, DecayedWeightsCountAsZeroAndTheCallersStateIsKept) {
  if (!canFlushDenormals()) GTEST_SKIP() << "this processor has no such mode";
  for (const auto& [name, backend] : cpuBackends()) {
    EXPECT_EQ(firstResult(backend, "1e-40, 1, 1, 1"), 0) << name;
    EXPECT_FALSE(flushesDenormals()) << name;
  }
}

TEST(CpuSubnormals, WeightsThatAreAllTinyKeepTheirValues) {
  for (const auto& [name, backend] : cpuBackends())
    EXPECT_EQ(firstResult(backend, "1e-40, 1e-38, 1e-39, 0"), 1e-40F) << name;
}

}  // namespace
}  // namespace mir::test
