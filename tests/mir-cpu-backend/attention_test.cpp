#include <cmath>

#include "mir-cpu-backend/cpu_test.h"

namespace mir::test {
namespace {

// `hidden` is a formula of %row and %key, the positions of a query and a key.
std::string maskedAttention(std::string_view hidden, std::string_view never) {
  return fmt::format(R"(input %q: f32[2, s, 8]
                        input %k: f32[2, t, 8]
                        input %v: f32[2, t, 24]
                        %rows = Iota {{extent = s}}
                        %row = Reshape %rows {{shape = [s, 1]}}
                        %key = Iota {{extent = t}}
                        %mask = Elementwise %row, %key {{formula = Select({}, f32({}), f32(0))}}
                        %y = Attention %q, %k, %v, %mask {{scores = Add($0, $1)}})",
                     hidden, never);
}

constexpr std::string_view kCausal = "Less($0, $1)";

TEST(CpuAttention, CausalAndWindowedMasksOfAnySize) {
  for (const std::string_view hidden :
       {kCausal, std::string_view("Less(i64(20), Abs(Sub($0, $1)))")}) {
    for (const char* never : {"-inf", "-3e38", "-1e4", "-30", "-2"}) {
      check(maskedAttention(hidden, never),
            {sizes({{"s", 330}, {"t", 330}}), sizes({{"s", 70}, {"t", 333}})});
    }
  }
}

TEST(CpuAttention, AHiddenKeyStillCountsIfItsScoreOutweighsTheMask) {
  const Graph graph = graphOf(maskedAttention(kCausal, "-1e4"));
  std::vector<Tensor> inputs = randomInputs(graph, sizes({{"s", 290}, {"t", 290}}));
  inputs[0].elements<float>()[0] = 1;
  inputs[1].elements<float>()[size_t{289} * 8] = 0x1p20F;
  checkOn(graph, {inputs}, {1e-3, 1e-3});
}

TEST(CpuAttention, AHiddenValueThatIsNaNStillSpoilsTheResult) {
  const Graph graph = graphOf(maskedAttention(kCausal, "-inf"));
  std::vector<Tensor> inputs = randomInputs(graph, sizes({{"s", 290}, {"t", 290}}));
  inputs[2].elements<float>().back() = NAN;
  checkOn(graph, {inputs});
}

TEST(CpuRaggedAttention, SequencesOfAnyLengthWithBothKindsOfOperand) {
  const Graph graph = graphOf(R"(
      input %x: f32[3, 130, 8]
      input %bias: f32[3, 130, 100]
      input %mask: f32[1, 130]
      input %starts: i64[n]
      %y = RaggedAttention %x, %x, %x, %starts, %bias, %mask {longest = 100, scores = Add(Add($0, $1), $2), per_token = [2]})");
  std::vector<Tensor> inputs = randomInputs(graph, sizes({{"n", 6}}));
  inputs[3] = integers({6}, {0, 1, 1, 101, 117, 130});
  checkOn(graph, {inputs});
}

}  // namespace
}  // namespace mir::test
