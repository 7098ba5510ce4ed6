#include <cmath>
#include <random>

#include "cpu_test.h"
#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/ir/packed_blocks.h"
#include "mir/program.h"

namespace mir::test {
namespace {

using enum ElementType;

enum class Zeros : uint8_t { Common, Bytes, Floats };

Tensor randomBytes(const Extents& shape, int limit) {
  Tensor bytes(U8, shape);
  std::mt19937 random(bytes.size());
  for (uint8_t& byte : bytes.elements<uint8_t>()) byte = random() % limit;
  return bytes;
}

Graph layerOf(const ops::PackedProduct& op, int64_t columns, Zeros kind) {
  const Extents blocks = {columns, ceilDivide(op.depth, op.block)};
  Graph graph;
  const Value x = graph.addInput("x", {F32, {Dim::symbol("rows"), op.depth}});
  const Value numbers =
      constant(graph, randomBytes({columns, blocks[1], op.block * op.bits / 8}, 256));
  Tensor scales = randomTensor(F32, blocks, 1);
  for (float& scale : scales.elements<float>()) scale /= static_cast<float>(1 << op.bits);
  Tensor zeros =
      kind == Zeros::Floats ? randomTensor(F32, blocks, 2) : randomBytes(blocks, 1 << op.bits);
  if (kind == Zeros::Common) std::fill_n(zeros.elements<uint8_t>().begin(), zeros.size(), 3);
  const Value y = graph.add(op, {x, numbers, constant(graph, scales), constant(graph, zeros)});
  graph.addOutput("y", y + constant(graph, randomTensor(F32, {columns}, 3)));
  return graph;
}

// Rounding changes none of it: each run is whole steps of a scale of its own, up to 127 of them.
Tensor roundedInput(const ops::PackedProduct& op, int64_t rows) {
  const int64_t run = roundedRunLength(op);
  Tensor x(F32, {rows, op.depth});
  std::mt19937 random(rows);
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t k = i % op.depth;
    const int steps = k % run == 0 ? INT8_MAX : static_cast<int>(random() % 255) - INT8_MAX;
    const auto exponent = static_cast<int>((i / op.depth + k / run) % 3);
    x.elements<float>()[i] = std::ldexp(static_cast<float>(steps), -7 - exponent);
  }
  return x;
}

TEST(CpuPackedProduct, EachWidthBlockAndKindOfZeroPoint) {
  for (const bool rounds : {false, true}) {
    for (const int64_t bits : {2, 4, 8}) {
      for (const auto& [block, kind] :
           {std::pair(8, Zeros::Floats), std::pair(16, Zeros::Bytes), std::pair(24, Zeros::Common),
            std::pair(32, Zeros::Common), std::pair(128, Zeros::Bytes)}) {
        SCOPED_TRACE(fmt::format("{} bits in blocks of {}, rounding {}", bits, block, rounds));
        const ops::PackedProduct op = {
            .depth = 301, .bits = bits, .block = block, .mayRoundInput = rounds};
        std::vector<std::vector<Tensor>> inputSets;
        for (const int64_t rows : {0, 1, 3, 4, 5, 13})
          inputSets.push_back({roundedInput(op, rows)});
        checkOn(layerOf(op, 70, kind), inputSets, kLongSums);
      }
    }
  }
}

TEST(CpuPackedProduct, SeveralBlocksOfRowsAndSlabsOfColumns) {
  for (const bool rounds : {false, true}) {
    const ops::PackedProduct op = {.depth = 40, .mayRoundInput = rounds};
    checkOn(layerOf(op, 1100, Zeros::Bytes), {{roundedInput(op, 1)}, {roundedInput(op, 199)}},
            kLongSums);
  }
}

TEST(CpuPackedProduct, TheLargestSumsDontSaturate) {
  for (const int64_t bits : {4, 8}) {
    Graph graph;
    Tensor numbers(U8, {1, 1, 4 * bits});
    std::fill_n(numbers.elements<uint8_t>().begin(), numbers.size(), UINT8_MAX);
    const Value x = graph.addInput("x", {F32, {Dim::symbol("rows"), 32}});
    graph.addOutput("y",
                    graph.add(ops::PackedProduct{.depth = 32, .bits = bits, .mayRoundInput = true},
                              {x, constant(graph, numbers), constant(graph, reals({1, 1}, {1})),
                               constant(graph, Tensor(U8, {1, 1}))}));
    const auto filled = [](int64_t rows, double value) {
      return std::vector{Tensor::ofReals(F32, {rows, 32}, std::vector(rows * 32, value))};
    };
    checkOn(graph, {filled(1, 127), filled(6, -127)});
  }
}

TEST(CpuPackedProduct, RoundingKeepsNaNToItsRowAndZerosZero) {
  const ops::PackedProduct op = {.depth = 64, .mayRoundInput = true};
  std::vector<std::vector<Tensor>> inputSets;
  for (const int64_t rows : {3, 7}) {
    Tensor x = roundedInput(op, rows);
    x.elements<float>()[40] = NAN;
    std::fill_n(x.elements<float>().begin() + 64, 64, 0.0F);
    inputSets.push_back({x});
  }
  checkOn(layerOf(op, 9, Zeros::Common), inputSets, kLongSums);
}

TEST(CpuPackedProduct, StridedRowsAResidualAndOtherFloats) {
  for (const char* type : {"f32", "f16", "bf16"}) {
    check(fmt::format(R"(input %x: {0}[20, n, 3]
        input %r: {0}[3, n, 5]
        %t = Transpose %x {{perm = [2, 1, 0]}}
        %y = PackedProduct %t, random u8[5, 2, 8], random {0}[5, 2], random u8[5, 2], %r {{depth = 20, block = 16, epilogue = Add($0, $1)}})",
                      type),
          {sizes({{"n", 1}}), sizes({{"n", 4}})},
          type == std::string("f32") ? kLongSums : Tolerance{2e-2, 1e-1});
  }
}

TEST(CpuPackedProduct, OnlyWeightsThatAreNotConstantsAreExpanded) {
  const auto lastKind = [](const std::string& weights) {
    Graph graph =
        graphOf("input %x: f16[2, 16]\ninput %w: u8[5, 1, 8]\n%y = PackedProduct %x, " + weights +
                ", random f16[5, 1], random u8[5, 1] {depth = 16, block = 16, epilogue = Exp($0)}");
    const Program program(std::move(graph), cpuBackends()[0].second, evaluateOp);
    return program.plan().steps.back().kind;
  };
  EXPECT_EQ(lastKind("random u8[5, 1, 8]"), "PackedProduct");
  EXPECT_NE(lastKind("%w"), "PackedProduct");
}

}  // namespace
}  // namespace mir::test
