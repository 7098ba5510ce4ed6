// Quantize and Dequantize, and formulas of bytes.

#include <cmath>

#include "mir-cpu-backend/cpu_test.h"

namespace mir::test {
namespace {

using enum ElementType;

Tensor everyByte(ElementType type, int64_t count, int64_t step = 1) {
  Tensor bytes(type, {count});
  for (int64_t i = 0; i < count; ++i) bytes.elements<uint8_t>()[i] = i * step + i / 256;
  return bytes;
}

TEST(CpuQuantised, QuantisingRoundsTiesToEvenAndSaturates) {
  std::vector<double> values = {NAN, HUGE_VAL, -HUGE_VAL, 1e30, -1e30, -0.0};
  for (int i = -700; i < 700; ++i) values.push_back(i * 0.125);
  const Tensor x = Tensor::ofReals(F32, {std::ssize(values)}, values);
  for (const char* formula : {
           "Quantize($0, $1, u8(7))",
           "Quantize(Neg($0), f32(0.3), i8($2))",
           "Quantize($0, f32(0.002), i16(-300))",
           "Quantize($0, f32(0.002), u16(40000))",
           "Dequantize(Quantize($0, $1, i8(-5)), $2, i8(3))",
       }) {
    checkOn(graphOf(fmt::format("input %x: f32[n]\ninput %s: f32[]\ninput %z: f32[]\n"
                                "%y = Elementwise %x, %s, %z {{formula = {}}}",
                                formula)),
            {{x, reals({}, {0.25}), reals({}, {7})}, {x, reals({}, {0}), reals({}, {-0.5})}},
            {0, 0});
  }
}

TEST(CpuQuantised, EachRowHasItsOwnScaleAndZeroPoint) {
  std::vector<double> values = {NAN, HUGE_VAL, -HUGE_VAL, 1e30, -1e30, -0.0, 0};
  for (int i = -700; i < 700; ++i) values.push_back(i * 0.125);
  const Tensor x = Tensor::ofReals(F32, {std::ssize(values)}, values);
  const Tensor scales = reals({5, 1}, {0.25, 0.3, -0.25, 0, 1e-40});
  for (const ElementType type : {U8, I8}) {
    const Graph graph =
        graphOf(fmt::format("input %x: f32[n]\ninput %s: f32[5, 1]\ninput %z: {}[5, 1]\n"
                            "%y = Quantize %x, %s, %z",
                            nameOf(type)));
    checkOn(graph, {{x, scales, everyByte(type, 5, 61).reshaped({5, 1})}}, {0, 0});
  }
}

TEST(CpuQuantised, AFunctionOfOneByteIsExactForEveryByte) {
  for (const ElementType type : {U8, I8}) {
    const std::string text = fmt::format(
        "input %x: {0}[n]\n%y = Elementwise %x {{formula = t0 = Dequantize($0, f32(0.07), "
        "{0}(90)); "
        "Quantize(Mul(t0, Max(t0, f32(-1))), f32(0.3), i8(-100))}}",
        nameOf(type));
    checkOn(graphOf(text), {{everyByte(type, 300)}}, {0, 0});
  }
}

// The scales are powers of two, so that no rounding hides in the sum, and ties are real.
TEST(CpuQuantised, AddOfBytesRoundsTiesToEvenBeforeItsZeroPoint) {
  for (const ElementType type : {U8, I8}) {
    for (const char* clamp : {"t0", "Relu(t0)", "Min(Max(t0, f32(-3.1)), f32(6))"}) {
      const std::string text = fmt::format(
          "input %a: {0}[n]\ninput %b: {0}[n]\n%y = Elementwise %a, %b {{formula = "
          "t0 = Add(Dequantize($0, f32(0.125), {0}(100)), Dequantize($1, f32(0.5), {0}(31))); "
          "Quantize({1}, f32(0.25), {0}(77))}}",
          nameOf(type), clamp);
      checkOn(graphOf(text),
              {{everyByte(type, 3), everyByte(type, 3, 5)},
               {everyByte(type, 2043), everyByte(type, 2043, 37)}},
              {0, 0});
    }
  }
}

TEST(CpuQuantised, MaxPoolOfBytesKeepsTheirSign) {
  for (const ElementType type : {U8, I8}) {
    const Graph graph = graphOf(fmt::format(
        "input %x: {}[1, 70, 5, 5]\n%y = Pool %x {{kind = max, kernel = [3, 3], strides = [2, 2], "
        "dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1], extents = [3, 3]}}",
        nameOf(type)));
    checkOn(graph, {{everyByte(type, 1750, 97).reshaped({1, 70, 5, 5})}}, {0, 0});
  }
}

}  // namespace
}  // namespace mir::test
