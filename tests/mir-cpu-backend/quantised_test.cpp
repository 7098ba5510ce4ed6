#include <cmath>
#include <random>

#include "gemm/byte_runs.h"
#include "mir-cpu-backend/cpu_test.h"
#include "mir/builder.h"

namespace mir::test {
namespace {

using enum ElementType;

// Normally distributed, as trained weights are, with a few extremes side by side.
Tensor trainedWeights(int64_t depth, int64_t columns, double deviation) {
  std::mt19937 random(depth);
  std::normal_distribution<double> normal(0, deviation);
  Tensor weights(I8, {depth, columns});
  const std::span<int8_t> values = weights.elements<int8_t>();
  for (int8_t& x : values) x = static_cast<int8_t>(std::clamp(normal(random), -128.0, 127.0));
  for (int64_t k = 0; k < std::min<int64_t>(depth, 5); ++k) {
    values[k * columns] = 127;
    values[(depth - k) * columns - 1] = -128;
  }
  return weights;
}

// Each row is random, or else is 255 wherever one column's weights have one sign, which gives that
// column its largest sums.
Tensor hardestRows(int64_t rows, const Tensor& weights) {
  const int64_t depth = weights.shape()[0];
  const int64_t columns = weights.shape()[1];
  std::mt19937 random(rows);
  Tensor a(U8, {rows, depth});
  for (int64_t i = 0; i < a.size(); ++i) {
    const int64_t row = i / depth;
    const int8_t weight = weights.elements<int8_t>()[i % depth * columns + row / 3 % columns];
    const bool isChosen = row % 3 == 0 ? weight > 0 : weight < 0;
    a.elements<uint8_t>()[i] = row % 3 == 2 ? random() % 256 : 255 * static_cast<int>(isChosen);
  }
  return a;
}

TEST(CpuQuantised, ConstantWeightsOfAnySpreadGiveExactSums) {
  for (const double deviation : {1.0, 6.0, 20.0, 200.0}) {
    for (const auto& [depth, columns] : {std::pair(3, 5), {130, 70}, {1700, 9}, {64, 300}}) {
      const Tensor weights = trainedWeights(depth, columns, deviation);
      Graph graph;
      const Value a = graph.addInput("a", {U8, {Dim::symbol("m"), depth}});
      graph.addOutput("y", fullyConnected(a, constant(graph, weights)));
      std::vector<std::vector<Tensor>> inputSets;
      for (const int64_t rows : {1, 2, 9, 3 * std::min(columns, 20) + 1})
        inputSets.push_back({hardestRows(rows, weights)});
      checkOn(graph, inputSets, {0, 0});
    }
  }
}

TEST(CpuQuantised, SmallerWeightsGetLongerRuns) {
  const auto runStepsFor = [](double deviation) -> int64_t {
    Tensor weights = trainedWeights(512, 64, deviation);
    const std::span<const cpu::Microkernel> all = wideVectors().microkernels;
    const auto inRuns = std::find_if(all.begin(), all.end(), [](const cpu::Microkernel& each) {
      return each.packing == cpu::Packing::ByteRuns;
    });
    const auto runs =
        cpu::ByteRuns::arrange(wideVectors(), *inRuns, {weights.data(), 64, 1}, 512, 64);
    return runs ? runs->runs()->steps : 0;
  };
  EXPECT_EQ(runStepsFor(1), 16);
  EXPECT_EQ(runStepsFor(20), 2);
  EXPECT_EQ(runStepsFor(200), 0);
}

TEST(CpuQuantised, QuantisingRoundsTiesToEvenAndSaturates) {
  std::vector<double> values = {NAN, HUGE_VAL, -HUGE_VAL, 1e30, -1e30, -0.0};
  for (int i = -700; i < 700; ++i) values.push_back(i * 0.125);
  const Tensor x = Tensor::ofReals(F32, {std::ssize(values)}, values);
  for (const char* formula : {
           "u8(Min(Max(Add(Round(Div($0, $1)), $2), f32(0)), f32(255)))",
           "i8(Min(Max(Add(Round(Div(Neg($0), f32(0.3))), $2), f32(-128)), f32(127)))",
           "i8(Min(Max(Add(Round(Div($0, $1)), $2), f32(-127)), f32(127)))",
           "t0 = Round(Div($0, $1)); u8(Min(Max(Add(t0, t0), f32(0)), f32(255)))",
       }) {
    checkOn(graphOf(fmt::format("input %x: f32[n]\ninput %s: f32[]\ninput %z: f32[]\n"
                                "%y = Elementwise %x, %s, %z {{formula = {}}}",
                                formula)),
            {{x, reals({}, {0.25}), reals({}, {7})}, {x, reals({}, {0}), reals({}, {-0.5})}},
            {0, 0});
  }
}

TEST(CpuQuantised, DequantisingInRegistersChangesNoBit) {
  for (const char* epilogue : {
           "Sub($0, $1)",
           "Sub($1, $0)",
           "Sub($0, $6)",
           "f32($0)",
           "f16(Sub($0, $1))",
           "Add(Add($4, Mul(f32(Sub($0, $1)), Mul($2, f32(0.013)))), $5)",
           "Relu(Add(Mul(Mul($3, $2), f32(Sub($0, $1))), $4))",
           "Mul(f32($0), Mul($3, $4))",
           "Mul(f32($0), $5)",
           "Abs(Mul(f32($0), $3))",
           "t0 = f32(Sub($0, $1)); Mul(t0, t0)",
           "t0 = f32($0); Add(Mul(t0, $2), t0)",
       }) {
    check(fmt::format(R"(input %a: u8[m, 37]
                         input %offsets: i32[83]
                         input %scale: f32[]
                         input %factors: f32[83]
                         input %bias: f32[83]
                         input %residual: f32[m, 83]
                         input %rows: i32[m, 1]
                         %y = FullyConnected %a, random i8[37, 83], %offsets, %scale, %factors, %bias, %residual, %rows {{epilogue = {}}})",
                      epilogue),
          {sizes({{"m", 1}}), sizes({{"m", 14}})}, {0, 0});
  }
}

}  // namespace
}  // namespace mir::test
