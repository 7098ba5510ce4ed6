#include <cmath>

#include "cpu_test.h"
#include "mir/interpreter.h"

namespace mir::test {
namespace {

using enum ElementType;

TEST(UpdateCache, PutsEachRowsFreshPositionsAtItsStart) {
  const Graph graph = graphOf(R"(input %starts: i64[2]
      %y = UpdateCache f32[2, 1, 3, 1](1, 2, 3, 4, 5, 6), f32[2, 1, 2, 1](7, 8, 9, 10), %starts {extent = 5})");
  const auto expectRows = [&](int64_t first, int64_t second, std::initializer_list<double> want) {
    const std::vector starts = {integers({2}, {first, second})};
    expectAgreement(interpret(graph, starts), {reals({2, 1, 5, 1}, want)});
    checkOn(graph, {starts});
  };
  expectRows(3, 1, {1, 2, 3, 7, 8, 4, 9, 10, 0, 0});
  expectRows(-1, 4, {8, 0, 0, 0, 0, 4, 5, 6, 0, 9});
  expectRows(INT64_MIN, INT64_MAX, {0, 0, 0, 0, 0, 4, 5, 6, 0, 0});
}

TEST(UpdateCache, AnyTypeStridesAndLengths) {
  for (const char* type : {"f32", "f16", "i8", "f64"}) {
    check(fmt::format(R"(input %past: {0}[2, 3, old, 20]
        input %x: {0}[2, new, 3, 20]
        input %starts: i64[2]
        %fresh = Transpose %x {{perm = [0, 2, 1, 3]}}
        %y = UpdateCache %past, %fresh, %starts {{extent = old + new}})",
                      type),
          {sizes({{"old", 0}, {"new", 4}}), sizes({{"old", 5}, {"new", 1}}),
           sizes({{"old", 2}, {"new", 0}})});
  }
}

TEST(CpuAttention, FewQueriesShareTheirKeysAmongThreads) {
  constexpr int64_t kKeys = 200;
  for (const char* zeroNaN : {"false", "true"}) {
    const Graph graph = graphOf(fmt::format(R"(input %q: f32[2, 4, 16]
        input %k: f32[2, 200, 16]
        input %v: f32[2, 200, 24]
        input %mask: f32[4, 200]
        %y = Attention %q, %k, %v, %mask {{scores = Add($0, $1), zero_nan = {}}})",
                                            zeroNaN));
    std::vector<Tensor> inputs = randomInputs(graph);
    // The first query sees only the last keys, the second none, and the third a NaN.
    const std::span<float> mask = inputs[3].elements<float>();
    std::fill_n(mask.begin(), 150, -HUGE_VALF);
    std::fill_n(mask.begin() + kKeys, kKeys, -HUGE_VALF);
    mask[2 * kKeys + 100] = NAN;
    checkOn(graph, {inputs});
  }
}

}  // namespace
}  // namespace mir::test
