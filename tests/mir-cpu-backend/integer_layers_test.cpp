#include <random>

#include "integers/panels.h"
#include "mir-cpu-backend/cpu_test.h"
#include "mir/builder.h"

namespace mir::test {
namespace {

using enum ElementType;

// Each integer microkernel alone, on 1 thread and on 3 in turn.
const NamedBackends& integerBackends() {
  static const NamedBackends kBackends = [] {
    NamedBackends backends;
    for (const cpu::Target& target : cpuTargets()) {
      for (const cpu::Microkernel* microkernel : target.microkernels) {
        if (microkernel->sums != I32) continue;
        const int threads = backends.size() % 2 == 0 ? 1 : 3;
        backends.emplace_back(fmt::format("{}: {}", target.isa->name, microkernel->name),
                              cpu::createBackend({target.isa, {microkernel}}, threads, false));
      }
    }
    return backends;
  }();
  return kBackends;
}

void checkExactly(const Graph& graph, const std::vector<std::vector<Tensor>>& inputSets) {
  const std::vector<std::vector<Tensor>> expected = interpretEach(graph, inputSets);
  for (const auto& [name, backend] : integerBackends()) {
    SCOPED_TRACE(name);
    expectBackendGives(backend, graph, inputSets, expected, {0, 0});
  }
}

// Normally distributed around the middle of their range, as trained weights are.
Tensor bytes(ElementType type, const Extents& shape, double deviation = 200) {
  std::mt19937 random(elementCount(shape) + shape.size());
  std::normal_distribution<double> normal(0, deviation);
  Tensor tensor(type, shape);
  for (uint8_t& x : tensor.elements<uint8_t>())
    x = static_cast<int>(std::clamp(normal(random), -128.0, 127.0)) + (type == U8 ? 128 : 0);
  return tensor;
}

// With a few extremes side by side.
Tensor trainedWeights(int64_t depth, int64_t columns, double deviation) {
  Tensor weights = bytes(I8, {depth, columns}, deviation);
  const std::span<int8_t> values = weights.elements<int8_t>();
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
  Tensor a = bytes(U8, {rows, depth});
  for (int64_t i = 0; i < a.size(); ++i) {
    const int64_t row = i / depth;
    const int8_t weight = weights.elements<int8_t>()[i % depth * columns + row / 3 % columns];
    const bool isChosen = row % 3 == 0 ? weight > 0 : weight < 0;
    if (row % 3 != 2) a.elements<uint8_t>()[i] = isChosen ? 255 : 0;
  }
  return a;
}

TEST(CpuIntegerProduct, WeightsOfAnySpreadGiveExactSums) {
  for (const double deviation : {1.0, 12.0, 35.0, 200.0}) {
    for (const auto& [depth, columns] : {std::pair(3, 5), {130, 70}, {1700, 9}, {64, 300}}) {
      const Tensor weights = trainedWeights(depth, columns, deviation);
      Graph graph;
      const Value a = graph.addInput("a", {U8, {Dim::symbol("m"), depth}});
      const Value zeroPoints = graph.addInput("z", {U8, {Dim::symbol("m"), 1}});
      graph.addOutput("y", graph.add(ops::IntegerProduct{}, {a, constant(graph, weights),
                                                             zeroPoints, scalar(graph, I8, 0)}));
      std::vector<std::vector<Tensor>> inputSets;
      for (const int64_t rows : {1, 2, 9, 3 * std::min(columns, 20) + 1})
        inputSets.push_back({hardestRows(rows, weights), bytes(U8, {rows, 1}, 80)});
      checkExactly(graph, inputSets);
    }
  }
}

TEST(CpuIntegerProduct, SmallerWeightsGetLongerRunsAndNeedNoWindow) {
  const auto runsFor = [](double deviation) {
    const Tensor weights = trainedWeights(512, 64, deviation);
    const std::span<const cpu::Microkernel> all = wideVectors().microkernels;
    const auto inRuns = std::find_if(all.begin(), all.end(), [](const cpu::Microkernel& each) {
      return each.packing == cpu::Packing::ByteRuns;
    });
    const cpu::PanelLayout layout(*inRuns,
                                  {.columns = 64, .channels = 512, .taps = 1, .tapsPerSegment = 1});
    const std::shared_ptr<std::byte> packed = allocateBytes(layout.bytes());
    const std::shared_ptr<std::byte> scratch = allocateBytes(layout.packingScratchBytes());
    layout.pack(wideVectors(), packed.get(), {weights.elements<uint8_t>().data(), true, 1, 64},
                cpu::Scratch(scratch.get(), layout.packingScratchBytes(), 0));
    const cpu::Runs runs = *layout.partsOf(packed.get()).runs;
    return std::pair(runs.steps, runs.needsWindow != 0);
  };
  EXPECT_EQ(runsFor(1), std::pair(16, false));
  EXPECT_EQ(runsFor(16), std::pair(8, true));
  EXPECT_EQ(runsFor(35), std::pair(2, true));
  EXPECT_EQ(runsFor(200), std::pair(1, true));
}

TEST(CpuIntegerProduct, EitherSignAnyLayoutAndWeightsThatAreInputs) {
  for (const ElementType left : {U8, I8}) {
    for (const ElementType right : {U8, I8}) {
      const Graph graph = graphOf(fmt::format(R"(
        input %a: {0}[k, m, 2]
        input %b: {1}[n, k]
        input %za: {0}[]
        input %zb: {1}[n]
        %at = Transpose %a {{perm = [2, 1, 0]}}
        %bt = Transpose %b {{perm = [1, 0]}}
        %p = IntegerProduct %at, %bt, %za, %zb
        %y = Transpose %p {{perm = [0, 2, 1]}})",
                                              nameOf(left), nameOf(right)));
      std::vector<std::vector<Tensor>> inputSets;
      for (const auto& [m, k, n] : {std::array{3, 0, 4}, {1, 7, 1100}, {310, 40, 67}})
        inputSets.push_back({bytes(left, {k, m, 2}), bytes(right, {n, k}, 30), bytes(left, {}, 50),
                             bytes(right, {n}, 9)});
      checkExactly(graph, inputSets);
    }
  }
}

// Where it requantises, the scales are powers of two, so that no fusing can change a bit.
TEST(CpuIntegerProduct, FusingItsEpilogueChangesNoBit) {
  for (const char* epilogue : {
           "Add($0, $1)",
           "Sub($1, $0)",
           "Add($0, $6)",
           "f32($0)",
           "f16(Add($0, $1))",
           "$5",
           "Add(Add($4, Mul(f32(Add($0, $1)), Mul($2, f32(0.013)))), $5)",
           "Relu(Add(Mul(Mul($3, $2), f32($0)), $4))",
           "Min(Max(Mul(f32($0), Mul($7, $3)), f32(-2)), f32(6))",
           "Mul(f32($0), Mul($3, $4))",
           "Mul(f32($0), $5)",
           "Abs(Mul(f32($0), $3))",
           "t0 = f32($0); Add(Mul(t0, $2), t0)",
           "Quantize(Mul(f32($0), f32(0.015625)), f32(8), u8(100))",
           "Quantize(Relu(Add(Mul(f32($0), f32(0.5)), f32(4))), f32(128), i8(-9))",
           "Quantize(Min(Max(f32($0), f32(-999)), f32(5000)), f32(64), i8(3))",
           "Quantize(Mul(f32($0), $7), f32(64), u8(3))",
           ("Quantize(Abs(Dequantize(Quantize(f32($0), f32(512), u8(128)), f32(2), u8(128))), "
            "f32(1), u8(0))"),
       }) {
    SCOPED_TRACE(epilogue);
    Graph graph = graphOf(fmt::format(R"(
      input %a: u8[m, 37]
      input %b: i8[37, 83]
      input %offsets: i32[83]
      input %scale: f32[]
      input %factors: f32[83]
      input %bias: f32[83]
      input %residual: f32[m, 83]
      input %rows: i32[m, 1]
      input %ranges: f32[m, 1]
      %y = IntegerProduct %a, %b, u8(120), i8(0), %offsets, %scale, %factors, %bias, %residual, %rows, %ranges {{epilogue = {}}})",
                                      epilogue));
    std::vector<std::vector<Tensor>> inputSets;
    for (const int64_t m : {1, 14}) {
      inputSets.push_back(randomInputs(graph, sizes({{"m", m}})));
      inputSets.back()[0] = bytes(U8, {m, 37});
      inputSets.back()[1] = bytes(I8, {37, 83}, 30);
    }
    checkExactly(graph, inputSets);
  }
}

struct ConvCase {
  Extents x;
  Extents weights;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 1;
};

void checkConv(const ConvCase& given, ElementType type, double deviation) {
  const auto& [x, filters, stride, dilation, pad] = given;
  SCOPED_TRACE(
      fmt::format("{}[{}] by [{}]", nameOf(type), fmt::join(x, ", "), fmt::join(filters, ", ")));
  const size_t rank = x.size() - 2;
  const ops::Window window = {Extents(rank, stride), Extents(rank, dilation), Shape(rank, pad),
                              Shape(rank, pad / 2)};
  Extents perImage(x.size(), 1);
  perImage[0] = x[0];
  Extents perFilter(rank + 1, 1);
  perFilter[0] = filters[0];
  const std::vector inputs = {bytes(type, x, 60), bytes(type, perImage, 70)};
  Graph graph;
  const std::vector operands = {graph.addInput("x", inputs[0].type()),
                                constant(graph, bytes(type, filters, deviation)),
                                graph.addInput("z", inputs[1].type()),
                                constant(graph, bytes(type, perFilter, type == U8 ? 5 : 0.1))};
  graph.addOutput("y", graph.add(ops::IntegerConv{window, x[1] / filters[1]}, operands));
  checkExactly(graph, {inputs});
}

TEST(CpuIntegerConv, DenseGroupedAndDepthwiseWindowsOfAnyShape) {
  const std::vector<ConvCase> cases = {
      {{2, 20, 9, 11}, {70, 20, 3, 3}},
      {{1, 3, 30, 31}, {17, 3, 7, 7}, 2, 1, 3},
      {{2, 32, 25, 24}, {24, 32, 1, 1}, 1, 1, 0},
      {{1, 18, 9, 9}, {130, 18, 1, 1}, 2, 1, 0},
      {{1, 12, 13, 10}, {9, 4, 3, 2}, 2, 2, 3},
      {{1, 5, 1300}, {8, 5, 5}, 1, 3, 4},
      {{2, 6, 5, 6, 7}, {7, 6, 2, 3, 2}},
      {{1, 4, 2, 2}, {3, 4, 1, 1}, 3, 1, 4},
      {{1, 4, 9, 9}, {3, 4, 2, 2}, 1, 1, -2},
      {{2, 70, 12, 13}, {70, 1, 3, 3}},
      {{1, 33, 40, 15}, {33, 1, 5, 4}, 2, 2, 4},
      {{1, 8, 50}, {8, 1, 1}, 1, 1, 0},
      {{1, 3, 6, 6}, {6, 1, 3, 3}},
  };
  for (const ConvCase& each : cases) {
    checkConv(each, U8, 14);
    checkConv(each, I8, 45);
  }
}

TEST(CpuIntegerConv, AnEpilogueMayReadWhatNoOneStrideWalks) {
  const Graph graph = graphOf(R"(
    input %x: u8[2, 16, 7, 9]
    input %lines: f32[7, 1]
    %y = IntegerConv %x, random i8[20, 16, 3, 3], u8(2), i8(0), %lines {strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1], epilogue = Mul(f32($0), $1)})");
  checkExactly(graph, {randomInputs(graph)});
}

}  // namespace
}  // namespace mir::test
