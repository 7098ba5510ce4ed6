#include <cmath>
#include <numeric>

#include "mir-cuda-backend/cuda_test.h"
#include "mir/ir/functions.h"

namespace mir::test {
namespace {

using enum ElementType;

Tensor edgeValues(ElementType type, const Extents& shape) {
  if (isFloat(type)) {
    return Tensor::ofReals(type, shape,
                           std::array{0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-4, 300.0, -7e4, 1e19,
                                      -HUGE_VAL, HUGE_VAL, double{NAN}});
  }
  return Tensor::ofIntegers(type, shape,
                            std::array<int64_t, 14>{0, 1, -1, 2, -3, 7, 8, 63, 64, -128, 32767,
                                                    INT32_MIN, INT64_MIN, INT64_MAX});
}

// An operand picks among the functions, so that one kernel serves a dozen.
void checkFunctions(ElementType type, std::span<const Function> functions) {
  Formula formula;
  const std::array arguments = {formula.operand(0, type), formula.operand(1, type)};
  const int which = formula.operand(2, I32);
  int result = arguments[0];
  std::vector<int64_t> numbers;
  for (const Function function : functions) {
    const int number =
        formula.literal(Scalar::ofInteger(numbers.emplace_back(numbers.size())), I32);
    const int value = formula.call(function, std::span(arguments).first(arityOf(function)));
    const int isPicked = formula.call(Function::Equal, std::array{which, number});
    result =
        formula.call(Function::Select, std::array{isPicked, formula.cast(value, type), result});
  }
  const std::vector<Tensor> inputs = {
      edgeValues(type, {14}), edgeValues(type, {14, 1}),
      Tensor::ofIntegers(I32, {std::ssize(numbers), 1, 1}, numbers)};
  Graph graph;
  std::vector<Value> operands;
  for (const Tensor& input : inputs)
    operands.push_back(graph.addInput(std::to_string(operands.size()), input.type()));
  graph.addOutput("y", graph.add(ops::Elementwise{formula.endingAt(result)}, operands));
  SCOPED_TRACE(fmt::format("{} from {} on", nameOf(type), nameOf(functions[0])));
  expectBackendAgrees(gpu(), graph, {inputs}, type == F64 ? Tolerance{1e-12, 1e-12} : kTight);
}

TEST(CudaElementwise, GeluOfEveryFloat16IsWithinOneStep) {
  Tensor x(F16, {1 << 16});
  const std::span<uint16_t> bits = x.elements<uint16_t>();
  std::iota(bits.begin(), bits.end(), 0);
  const Graph graph = graphOf("input %x: f16[65536]\n%y = Gelu %x\noutput \"y\" = %y");
  expectBackendAgrees(gpu(), graph, {{x}}, {.relative = 0x1p-10, .absolute = 0x1p-24});
}

TEST(CudaElementwise, EveryFunctionOnEdgeValues) {
  for (const ElementType type : {F32, F64, BF16, I8, I32, I64, U16, U64, Bool}) {
    std::vector<Function> functions;
    for (auto f = Function::Neg; f != Function::Select; f = Function(static_cast<int>(f) + 1)) {
      try {
        resultElement(f, std::vector(arityOf(f), type));
        functions.push_back(f);
      } catch (const Error&) {  // It isn't defined for this type.
      }
    }
    for (size_t i = 0; i < functions.size(); i += 12)
      checkFunctions(type,
                     std::span(functions).subspan(i, std::min<size_t>(12, functions.size() - i)));
  }
}

TEST(CudaElementwise, CastsSaturateWrapAndRoundOnce) {
  for (const auto& [from, to] : {std::pair(F32, I8),
                                 {F32, U64},
                                 {F64, I64},
                                 {F16, Bool},
                                 {I64, F16},
                                 {U64, F32},
                                 {F32, BF16},
                                 {F32, F16},
                                 {I32, U8}}) {
    const Graph graph = graphOf(
        fmt::format("input %x: {}[14]\n%y = Cast %x {{to = {}}}", nameOf(from), nameOf(to)));
    expectBackendAgrees(gpu(), graph, {{edgeValues(from, {14})}}, {0, 0});
  }
  const std::vector<Tensor> justAboveATie = {reals({1}, {1 + 0x1p-11 + 0x1p-40}, F64)};
  Context context(compiled("input %x: f64[1]\n%y = Cast %x {to = f16}"));
  EXPECT_EQ(context.run(justAboveATie)[0].toReals()[0], 1 + 0x1p-10);
}

TEST(CudaElementwise, BroadcastsReversalsAndTransposes) {
  check(R"(input %x: f16[3, a, b]
           input %w: f16[a, 1]
           %r = Slice %x {axis = 2, start = b - 1, extent = b, step = -1}
           %s = Add %r, %w
           %c = Concat %s, %x {axis = 2}
           %t = Transpose %x {perm = [2, 0, 1]}
           output "c" = %c
           output "t" = %t)",
        {{1, 1}, {0, 3}, {5, 16}, {37, 45}});
}

TEST(CudaGather, RowsElementsAndSeveralIndices) {
  check(R"(input %data: f32[4, 5, b]
           input %i: i64[a, 1]
           input %j: i32[2]
           %both = Gather %data, %i, %j {axis = 0}
           %t = Transpose %data {perm = [2, 0, 1]}
           %last = Gather %t, %i {axis = 2}
           output "both" = %both
           output "last" = %last)",
        {{1, 1}, {0, 3}, {7, 9}, {30, 64}});
}

TEST(CudaScatter, TheLastOfRepeatedIndicesWins) {
  check(R"(input %data: f32[2, 4, 5, b]
           input %updates: f32[2, a, 3, b]
           input %i: i64[a, 1]
           input %j: i32[3]
           %s = Scatter %data, %updates, %i, %j {axis = 1}
           %y = Bitcast %s {to = i32})",
        {{1, 1}, {0, 3}, {7, 9}, {200, 2}});
}

TEST(CudaScatter, RepeatedIndicesCombineInOrderToTheSameBits) {
  for (const auto& [type, kind] :
       {std::pair("f16", "sum"), {"i32", "product"}, {"f32", "min"}, {"bool", "max"}}) {
    check(fmt::format(R"(input %data: {0}[2, 4, 5, b]
                         input %updates: {0}[2, a, 3, b]
                         input %i: i64[a, 1]
                         input %j: i32[3]
                         %y = Scatter %data, %updates, %i, %j {{axis = 1, reduces = true, reduction = {1}}})",
                      type, kind),
          {{1, 1}, {0, 3}, {7, 3}, {90, 1}}, {0, 0});
  }
}

TEST(CudaTopK, FromOneToAllOfShortLongAndStridedRowsWithTies) {
  for (const auto& [type, largest] : {std::pair("f16", true), {"i64", false}}) {
    check(fmt::format(R"(input %x: {0}[a, 2]
                         input %count: bool[b]
                         %rows = Transpose %x {{perm = [1, 0]}}
                         %y = TopK %rows {{count = b, largest = {1}}})",
                      type, largest),
          {{1, 1}, {5, 0}, {16, 16}, {17, 1}, {17, 17}, {300, 1}, {300, 5}, {257, 40}, {270, 270}},
          {0, 0});
  }
}

TEST(CudaTopK, NaNIsTheLargest) {
  for (const char* largest : {"true", "false"}) {
    const Graph graph =
        graphOf(fmt::format("input %x: f32[7]\n%y = TopK %x {{count = 7, largest = {}}}", largest));
    expectBackendAgrees(gpu(), graph, {{reals({7}, {0, NAN, HUGE_VAL, -0.0, NAN, -HUGE_VAL, 0})}});
  }
}

TEST(CudaSlices, LargeAttentionsAndConvolutionsGoInParts) {
  const Setting slice("MIR_CUDA_SLICE_KIB", "4");
  const Setting unfolds("MIR_CUDA_NO_CUDNN", "1");
  check(R"(input %x: f32[3, a, b]
           input %mask: f32[a, a]
           %y = Attention %x, %x, %x, %mask {scores = Add($0, $1)})",
        {{50, 8}});
  check(R"(input %x: f32[5, 2, a, b]
           input %w: f32[8, 2, 3, 3]
           %y = Conv %x, %w {strides = [2, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]})",
        {{7, 6}, {27, 13}});
}

TEST(CudaReduce, EveryKindOverInnerOuterAndAllAxes) {
  for (const auto& [type, kind] : {std::pair("f32", "sum"),
                                   {"f16", "mean"},
                                   {"i8", "mean"},
                                   {"u64", "product"},
                                   {"f64", "min"},
                                   {"bool", "max"}}) {
    std::string text = fmt::format("input %x: {}[a, 3, b]\n", type);
    for (const char* axes : {"0", "2", "0, 2", "0, 1, 2"}) {
      text += fmt::format(
          "%\"{0}\" = Reduce %x {{kind = {1}, axes = [{0}]}}\noutput \"{0}\" = %\"{0}\"\n", axes,
          kind);
    }
    check(text, {{1, 1}, {2, 0}, {5, 19}, {2, 1500}});
  }
}

TEST(CudaReduce, CumulativeAlongShortLongAndStridedRows) {
  check("input %x: i64[a, b]\n%y = Cumulative %x {kind = sum, axis = 1}",
        {{1, 1}, {3, 19}, {2, 3000}});
  check("input %x: f32[a, b]\n%y = Cumulative %x {kind = product, axis = 0}", {{0, 2}, {19, 3}});
}

TEST(CudaRows, SoftmaxAndNormOfShortLongAndStridedRows) {
  for (const std::string_view type : {"f32", "f16", "f64"}) {
    check(fmt::format(R"(input %x: {0}[2, a, b]
                         input %w: {0}[b]
                         %last = Softmax %x {{axis = 2}}
                         %log = Softmax %x {{axis = 1, log = true}}
                         %layer = Norm %x, %w {{epsilon = 1e-5, centered = true, epilogue = Mul($0, $1)}}
                         output "last" = %last
                         output "log" = %log
                         output "layer" = %layer)",
                      type),
          {{1, 1}, {0, 4}, {5, 19}, {3, 400}, {1, 2500}}, type == "f16" ? kHalf : kTight);
  }
  expectBackendAgrees(gpu(), graphOf("input %x: f32[4, 2]\n%y = Softmax %x {axis = 1}"),
                      {{reals({4, 2}, {-HUGE_VAL, 0, -HUGE_VAL, -HUGE_VAL, HUGE_VAL, 0, NAN, 2})}});
}

// Each thread then holds several packs, and reads the rest again.
TEST(CudaRows, ManyRowsShareFewerThreads) {
  check("input %x: f32[a, b]\n%y = Norm %x {epsilon = 1e-5, centered = true}",
        {{1400, 400}, {2, 4200}}, kTight);
}

TEST(CudaRows, LogSoftmaxKeepsLogProbabilitiesNearZero) {
  const Tensor x = reals({6, 3}, {0, -20, -25, 3, 3, -40, -HUGE_VAL, 1, -30, HUGE_VAL, 0, 0, NAN, 2,
                                  2, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL});
  expectBackendAgrees(gpu(), graphOf("input %x: f32[6, 3]\n%y = Softmax %x {axis = 1, log = true}"),
                      {{x}}, {1e-5, 0});
}

}  // namespace
}  // namespace mir::test
