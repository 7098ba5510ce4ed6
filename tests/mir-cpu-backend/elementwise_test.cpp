#include <cmath>

#include "mir-cpu-backend/cpu_test.h"
#include "mir/builder.h"
#include "mir/ir/functions.h"

namespace mir::test {
namespace {

using enum ElementType;
constexpr std::array kTypes = {F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool};

Tensor edgeValues(ElementType type) {
  if (!isFloat(type)) {
    const std::vector<int64_t> values = {
        0,  1,   -1,   2,   -2,    3,      7,         -7,        8,         31,       32,
        64, 127, -128, 255, 32767, -32768, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    return Tensor::ofIntegers(type, {std::ssize(values)}, values);
  }
  const std::vector<double> values = {
      0,   -0.0, 1,  -1,  0.5, -0.5, 1.5, 2.5, -2.5, 3,    0.3,  1e-7,     -1e-3,     1e-40,
      5.9, -6.1, 20, -20, 88,  -100, 300, 7e4, -5e9, 1e19, 3e38, HUGE_VAL, -HUGE_VAL, NAN};
  return Tensor::ofReals(type, {std::ssize(values)}, values);
}

bool accepts(Function function, ElementType type) {
  try {
    resultElement(function, std::vector(arityOf(function), type));
    return true;
  } catch (const Error&) {
    return false;
  }
}

TEST(CpuElementwise, EveryFunctionOnEveryPairOfEdgeValues) {
  for (const ElementType type : kTypes) {
    for (int number = 0; number <= static_cast<int>(Function::ShiftRight); ++number) {
      const auto function = static_cast<Function>(number);
      if (!accepts(function, type)) continue;
      SCOPED_TRACE(fmt::format("{} on {}", nameOf(function), nameOf(type)));
      Graph graph;
      const Value x = graph.addInput("x", edgeValues(type).type());
      const Value y =
          arityOf(function) == 1 ? apply(function, {x}) : apply(function, {x, unsqueeze(x, 1)});
      graph.addOutput("y", y);
      // Inside a region too, a narrow type must wrap or round before it is used. Float16 does so
      // only at a Cast.
      const Value rounded = y.element() == F16 ? cast(cast(y, F32), F16) : y;
      graph.addOutput("wide", cast(rounded, F64));
      checkOn(
          graph, {{edgeValues(type)}},
          {std::max(1e-6, isFloat(type) ? 2 * epsilonOf(type) : 0), type == F64 ? 1e-15 : 2e-7});
    }
  }
}

TEST(CpuElementwise, EveryCast) {
  for (const ElementType from : kTypes) {
    SCOPED_TRACE(nameOf(from));
    Graph graph;
    const Value x = graph.addInput("x", edgeValues(from).type());
    for (const ElementType to : kTypes) graph.addOutput(std::string(nameOf(to)), cast(x, to));
    checkOn(graph, {{edgeValues(from)}}, {0, 0});
  }
}

TEST(CpuElementwise, ApproximationsAreAccurateThroughout) {
  std::vector<double> sweep;
  for (int i = -40000; i <= 40000; ++i) sweep.push_back(std::sinh(i / 8000.0) * 1.18);
  const Tensor x = Tensor::ofReals(F32, {std::ssize(sweep)}, sweep);
  for (const char* name : {"Exp", "Tanh", "Erf", "Sigmoid", "Silu", "Gelu", "GeluTanh"}) {
    SCOPED_TRACE(name);
    const double floor = std::string_view(name).starts_with("Gelu") ? 2e-7 : 1e-37;
    checkOn(graphOf(fmt::format("input %x: f32[n]\n%y = {} %x", name)), {{x}}, {5e-7, floor});
  }
}

TEST(CpuElementwise, BroadcastsAndStridedViews) {
  check(R"(input %a: f32[p, 3, n]
           input %b: f32[q, 1, 1]
           input %c: f32[n, 3]
           input %m: bool[3, 1]
           %t = Transpose %c {perm = [1, 0]}
           %r = Slice %a {axis = 2, start = n - 1, extent = n, step = -1}
           %s = Mul %r, %b
           %u = Sub %s, %t
           %y = Select %m, %u, %a)",
        {sizes({{"p", 2}, {"q", 2}, {"n", 5}}), sizes({{"p", 1}, {"q", 4}, {"n", 1500}}),
         sizes({{"p", 3}, {"q", 1}, {"n", 1}}), sizes({{"p", 1}, {"q", 1}, {"n", 40000}}),
         sizes({{"p", 1}, {"q", 0}, {"n", 2}})});
}

TEST(CpuElementwise, FewChannelsAreInterleavedAndParted) {
  for (const char* type : {"u8", "f32"}) {
    for (const int channels : {2, 3, 4, 5}) {
      check(fmt::format(R"(input %planes: {0}[{1}, n]
                           input %pixels: {0}[n, {1}]
                           %interleaved = Transpose %planes {{perm = [1, 0]}}
                           %parted = Transpose %pixels {{perm = [1, 0]}}
                           output "interleaved" = %interleaved
                           output "parted" = %parted)",
                        type, channels),
            {sizes({{"n", 2}}), sizes({{"n", 67}}), sizes({{"n", 5003}})}, {0, 0});
    }
  }
}

TEST(CpuElementwise, CopiesOfEveryWidth) {
  for (const char* type : {"bool", "f16", "f32", "i64"}) {
    check(fmt::format(R"(input %x: {}[a, 3, b]
                         %t = Transpose %x {{perm = [2, 1, 0]}}
                         %r = Reshape %t {{shape = [3*b, a]}}
                         %y = Concat %r, %r {{axis = 1}}
                         output "t" = %t
                         output "y" = %y
                         output "x" = %x)",
                      type),
          {sizes({{"a", 1}, {"b", 1}}), sizes({{"a", 37}, {"b", 21}}), sizes({{"a", 0}, {"b", 4}}),
           sizes({{"a", 300}, {"b", 200}})});
  }
}

}  // namespace
}  // namespace mir::test
