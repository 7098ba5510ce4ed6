#include <cmath>

#include "mir-cpu-backend/cpu_test.h"
#include "mir/interpreter.h"
#include "mir/program.h"

namespace mir::test {
namespace {

std::vector<Bindings> pairs(std::initializer_list<std::pair<int64_t, int64_t>> values) {
  std::vector<Bindings> all;
  for (const auto& [a, b] : values) all.push_back(sizes({{"a", a}, {"b", b}}));
  return all;
}

TEST(CpuReduce, EveryKindOverEveryChoiceOfAxes) {
  for (const char* type : {"f32", "f16", "f64", "i8", "i64", "u64"}) {
    for (const char* kind : {"sum", "mean", "product", "min", "max"}) {
      std::string text = fmt::format("input %x: {}[a, 3, b]\n", type);
      for (const std::string_view axes : {"0", "1", "2", "0, 2", "1, 2", "0, 1, 2"}) {
        text += fmt::format(
            "%\"{0}\" = Reduce %x {{kind = {1}, axes = [{0}]}}\noutput \"{0}\" = %\"{0}\"\n", axes,
            kind);
      }
      check(text, pairs({{1, 1}, {2, 0}, {5, 19}, {2, 1100}}), kLongSums);
    }
  }
}

TEST(CpuReduce, AnExtremeKeepsNaNButMakesNoneOfInfinities) {
  constexpr int64_t kLength = 83;
  // A NaN in each place of a row, and then a row without one.
  std::vector<double> values;
  for (int64_t row = 0; row <= kLength; ++row) {
    for (int64_t i = 0; i < kLength; ++i)
      values.push_back(i == row ? NAN : (i < 64 ? HUGE_VAL : -HUGE_VAL));
  }
  const Tensor x = Tensor::ofReals(ElementType::F32, {kLength + 1, kLength}, values);
  for (const char* kind : {"min", "max"}) {
    checkOn(
        graphOf(fmt::format("input %x: f32[a, b]\n%y = Reduce %x {{kind = {}, axes = [1]}}", kind)),
        {{x}});
  }
}

TEST(CpuCumulative, EveryKindAlongEachAxis) {
  for (const char* type : {"f32", "f16", "i8", "i64"}) {
    for (const char* kind : {"sum", "product", "max"}) {
      for (const int axis : {0, 1}) {
        check(fmt::format("input %x: {}[a, b]\n%y = Cumulative %x {{kind = {}, axis = {}}}", type,
                          kind, axis),
              pairs({{1, 1}, {2, 0}, {5, 19}, {2, 1100}}));
      }
    }
  }
}

TEST(CpuScatter, RepeatedIndicesApplyInOrder) {
  for (const char* type : {"f32", "f16", "i64"}) {
    for (const char* mode :
         {"reduces = false", "reduces = true", "reduces = true, reduction = max"}) {
      check(fmt::format(R"(input %data: {0}[4, 5, b]
                           input %rows: {0}[4, a, b]
                           input %cells: {0}[a, 2, b]
                           input %i: i64[a]
                           input %j: i32[2]
                           %column = Reshape %i {{shape = [a, 1]}}
                           %y = Scatter %data, %rows, %i {{axis = 1, {1}}}
                           %z = Scatter %data, %cells, %column, %j {{axis = 0, {1}}}
                           output "y" = %y
                           output "z" = %z)",
                        type, mode),
            pairs({{1, 1}, {0, 3}, {9, 1}, {70, 11}}));
    }
  }
}

TEST(CpuSoftmax, EveryAxisAndType) {
  for (const char* type : {"f32", "bf16", "f64"}) {
    for (const int axis : {0, 1, 2}) {
      check(fmt::format("input %x: {0}[a, 3, b]\n%y = Softmax %x {{axis = {1}}}\n%z = Softmax %x "
                        "{{axis = {1}, log = true}}\n"
                        "output \"y\" = %y\noutput \"z\" = %z",
                        type, axis),
            pairs({{1, 1}, {2, 0}, {5, 19}, {2, 2100}}), {1e-5, 1e-7});
    }
  }
}

TEST(CpuSoftmax, InfinitiesAndNaN) {
  const Tensor x = reals({5, 3}, {-HUGE_VAL, 0, 1, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, HUGE_VAL, 0, 0,
                                  1, NAN, 2, -3e38, -3e38, -3e38});
  checkOn(graphOf("input %x: f32[5, 3]\n%y = Softmax %x {axis = 1}"), {{x}});
  checkOn(graphOf("input %x: f32[5, 3]\n%y = Softmax %x {axis = 1, log = true}"), {{x}});
}

TEST(CpuSoftmax, ALogProbabilityNearZeroKeepsItsDigits) {
  checkOn(graphOf("input %x: f32[3, 3]\n%y = Softmax %x {axis = 1, log = true}"),
          {{reals({3, 3}, {30, 0, 1, -2, 25, 0, 7, -40, 7})}}, {1e-5, 0});
  checkOn(graphOf("input %x: f64[2]\n%y = Softmax %x {axis = 0, log = true}"),
          {{Tensor::ofReals(ElementType::F64, {2}, std::array{0.0, 50.0})}}, {1e-12, 0});
}

TEST(CpuNorm, WithWeightBiasAndMore) {
  for (const std::string_view type : {"f32", "f16", "f64"}) {
    for (const char* centered : {"true", "false"}) {
      check(fmt::format(R"(input %x: {0}[2, b, a]
                           input %w: {0}[b]
                           input %bias: {0}[a, 1]
                           %t = Transpose %x {{perm = [0, 2, 1]}}
                           %n = Norm %t {{epsilon = 1e-5, centered = {1}}}
                           %s = Mul %n, %w
                           %u = Add %s, %w
                           %y = Add %u, %bias)",
                        type, centered),
            pairs({{1, 1}, {0, 4}, {5, 19}, {30, 768}}), type == "f16" ? kHalfPrecision : kTight);
    }
  }
}

TEST(CpuNorm, ALargeMeanDoesNotCancelTheVariance) {
  checkOn(graphOf("input %x: f32[1, 4]\n%y = Norm %x {centered = true}"),
          {{reals({1, 4}, {10000, 10001, 10002, 10003})}});
}

TEST(CpuGather, RowsElementsAndSeveralIndices) {
  check(R"(input %data: f32[4, 5, b]
           input %i: i64[a, 1]
           input %j: i32[2]
           %rows = Gather %data, %i {axis = 0}
           %both = Gather %data, %i, %j {axis = 0}
           %t = Transpose %data {perm = [2, 0, 1]}
           %last = Gather %t, %i {axis = 2}
           output "rows" = %rows
           output "both" = %both
           output "last" = %last)",
        pairs({{1, 1}, {0, 3}, {7, 9}, {200, 300}}));
}

TEST(CpuGather, LongLinesOfMostlyNeighbours) {
  const Graph graph = graphOf(
      "input %data: f32[3, 7, 2500]\ninput %i: i64[2600]\n%y = Gather %data, %i {axis = 2}");
  const Tensor data = randomTensor(ElementType::F32, {3, 7, 2500}, 1);
  std::vector<std::vector<Tensor>> inputSets;
  // From one place on, the last is repeated: so often, in the end, that too few are neighbours.
  for (const int64_t last : {2499, 1500}) {
    Tensor indices(ElementType::I64, {2600});
    for (int64_t i = 0; i < indices.size(); ++i)
      indices.elements<int64_t>()[i] = std::min(std::abs(i - 30), last);
    inputSets.push_back({data, indices});
  }
  checkOn(graph, inputSets, {0, 0});
}

TEST(CpuGather, AnIndexOutOfRangeIsAnError) {
  for (const auto& [name, backend] : cpuBackends()) {
    Context context(Program(
        graphOf(
            "input %data: f32[4, 500]\ninput %i: i64[900]\n%y = Gather %data, %i from \"embed\""),
        backend, evaluateOp));
    std::vector<Tensor> inputs = {Tensor(ElementType::F32, {4, 500}),
                                  Tensor(ElementType::I64, {900})};
    for (const int64_t index : {int64_t{4}, int64_t{-5}, INT64_MIN}) {
      inputs[1].elements<int64_t>().back() = index;
      EXPECT_THAT([&] { context.run(inputs); },
                  refusesWith(fmt::format("node 'embed': index {} is out of range", index)))
          << name;
    }
  }
}

TEST(CpuAttention, MasksScalesAndSharedHeads) {
  for (const std::string_view type : {"f32", "f16"}) {
    for (const char* scores : {"Add($0, $1)", "Select($2, Tanh($0), $1)"}) {
      check(fmt::format(R"(input %q: {0}[2, 3, a, 24]
                           input %k: {0}[2, 1, b, 24]
                           input %v: {0}[2, 1, b, 19]
                           input %bias: {0}[2, 1, 1, b]
                           input %keep: bool[a, b]
                           %o = Attention %q, %k, %v, %bias, %keep {{scale = 0.2, scores = {1}}}
                           %y = Transpose %o {{perm = [2, 0, 1, 3]}})",
                        type, scores),
            pairs({{1, 1}, {1, 50}, {0, 3}, {3, 0}, {5, 7}, {67, 67}, {14, 400}}),
            type == "f16" ? kHalfPrecision : kTight);
    }
  }
}

TEST(CpuAttention, AFullyMaskedRowKeepsItsSpellingsAnswer) {
  for (const char* zeroNaN : {"true", "false"}) {
    const Graph graph = graphOf(fmt::format(R"(input %x: f32[3, 3]
                                               input %mask: f32[3, 1]
                                               %y = Attention %x, %x, %x, %mask {{scores = Add($0, $1), zero_nan = {}}})",
                                            zeroNaN));
    checkOn(graph,
            {{randomTensor(ElementType::F32, {3, 3}, 0), reals({3, 1}, {0, -HUGE_VAL, -3.4e38})}});
  }
}

TEST(CpuConv, AnEpilogueLeavesThePatchesAloneForLaterColumns) {
  check(R"(input %x: f32[1, 48, 9, 9]
           input %w: f32[150, 48, 2, 2]
           %y = Conv %x, %w {strides = [2, 2], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0], epilogue = Mul(Tanh($0), $0)})",
        {{}}, kLongSums);
}

TEST(CpuConv, GroupsStridesDilationsAndPads) {
  for (const auto& [weights, groups] : {std::pair("20, 6, 3, 3", 1),
                                        {"9, 2, 2, 3", 3},
                                        {"6, 1, 3, 3", 6},
                                        {"12, 1, 3, 1", 6},
                                        {"5, 6, 1, 1", 1}}) {
    for (const char* window :
         {"strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]",
          "strides = [2, 1], dilations = [1, 2], pads_before = [1, 5], pads_after = [2, 0]"}) {
      check(fmt::format(R"(input %x: f32[2, 6, a, b]
                           input %given: f32[{0}]
                           input %rows: f32[2, 1, 1, 1]
                           %w = Constant {{value = random f32[{0}]}}
                           %c = Conv %x, %w {{{1}, groups = {2}}}
                           %d = Conv %x, %given {{{1}, groups = {2}}}
                           %e = Add %c, %d
                           %f = Relu %e
                           %y = Mul %f, %rows)",
                        weights, window, groups),
            pairs({{3, 3}, {8, 11}, {30, 25}}));
    }
  }
}

TEST(CpuConv, OneAndThreeDimensionsAndDeepPatches) {
  check(R"(input %x: f16[a, 150, b]
           input %w: f16[4, 150, 5]
           %y = Conv %x, %w {strides = [2], dilations = [1], pads_before = [2], pads_after = [2]})",
        pairs({{1, 1}, {0, 5}, {2, 33}}), kLongSums);
  check(R"(input %x: f32[1, 40, a, 4, b]
           input %w: f32[3, 40, 2, 3, 2]
           %y = Conv %x, %w {strides = [1, 2, 1], dilations = [2, 1, 1], pads_before = [1, 1, 0], pads_after = [1, 0, 1]})",
        pairs({{1, 1}, {5, 6}}), kLongSums);
}

TEST(CpuPool, EveryKindWithAnOverhangingWindow) {
  for (const auto& [type, kind] : {std::pair("f32", "max"),
                                   {"i8", "max"},
                                   {"f32", "sum"},
                                   {"f64", "mean"},
                                   {"f16", "padded_mean"}}) {
    check(fmt::format(R"(input %x: {}[2, 11, a, b]
                         %y = Pool %x {{kind = {}, kernel = [3, 2], strides = [2, 1], dilations = [1, 2], pads_before = [1, 1], pads_after = [0, 1], extents = [div(a + 1, 2), b]}})",
                      type, kind),
          pairs({{1, 1}, {6, 5}, {41, 40}}));
  }
}

}  // namespace
}  // namespace mir::test
