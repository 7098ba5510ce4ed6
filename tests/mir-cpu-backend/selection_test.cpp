// Kernels that choose elements, and the transform.

#include <cmath>

#include "mir-cpu-backend/cpu_test.h"

namespace mir::test {
namespace {

TEST(CpuTopK, FewAndManyOfShortAndLongRows) {
  for (const char* type : {"f32", "f16", "i64", "u8"}) {
    for (const char* largest : {"true", "false"}) {
      for (const int count : {1, 5, 40}) {
        check(fmt::format("input %x: {}[3, n]\n%y = TopK %x {{count = {}, largest = {}}}", type,
                          count, largest),
              {sizes({{"n", 40}}), sizes({{"n", 3001}})});
      }
    }
  }
}

TEST(CpuTopK, NaNIsTheLargestAndZerosTie) {
  const Tensor x = reals({6}, {-0.0, 0, NAN, -HUGE_VAL, HUGE_VAL, -NAN});
  for (const char* attributes : {"count = 6", "count = 1", "count = 3, largest = false"})
    checkOn(graphOf(fmt::format("input %x: f32[6]\n%y = TopK %x {{{}}}", attributes)), {{x}});
}

TEST(CpuNonZero, AnyLength) {
  check("input %x: bool[n]\n%y = NonZero %x {defines = [k]}",
        {sizes({{"n", 0}}), sizes({{"n", 7}}), sizes({{"n", 1003}})});
}

TEST(CpuNonMaxSuppression, SeveralImagesAndClasses) {
  for (const char* overlap : {"0", "0.3", "1"}) {
    check(fmt::format(R"(input %low: f32[2, n, 2]
                         input %scores: f32[2, 3, n]
                         %high = Add %low, 0.75
                         %corners = Concat %low, %high {{axis = 2}}
                         %y = NonMaxSuppression %corners, %scores, i64(30), f32({}), f32(-0.5) {{defines = [k]}})",
                      overlap),
          {sizes({{"n", 0}}), sizes({{"n", 3}}), sizes({{"n", 150}})});
  }
}

TEST(CpuGatherSum, TapsOfOneIndexAndOfTwo) {
  check(R"(input %data: f32[4, 5, c]
           input %i: i64[3, n]
           input %j: i64[3, n]
           input %weights: f32[3, n, 1]
           input %mask: bool[3, n, 1]
           %rows = GatherSum %data, %weights, %mask, %i {axis = 1, axes = [1]}
           %cells = GatherSum %data, %weights, %mask, %i, %j {axis = 0, axes = [0]}
           output "rows" = %rows
           output "cells" = %cells)",
        {sizes({{"n", 1}, {"c", 1}}), sizes({{"n", 37}, {"c", 1}}), sizes({{"n", 9}, {"c", 21}})});
}

TEST(CpuFourier, PowersOfTwoOtherFactorsAndPrimes) {
  for (const char* inverse : {"false", "true"}) {
    for (const int length : {1, 2, 6, 12, 17, 64, 105, 400, 509, 512}) {
      check(
          fmt::format("input %x: f32[n, {}, 2]\n%y = Fourier %x {{inverse = {}}}", length, inverse),
          {sizes({{"n", 1}}), sizes({{"n", 19}})}, kLongSums);
    }
  }
}

}  // namespace
}  // namespace mir::test
