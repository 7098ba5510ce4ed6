#include <cmath>
#include <functional>
#include <random>

#include "mir/dims/logic.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

const Dim a = Dim::symbol("a");
const Dim b = Dim::symbol("b");

TEST(Dim, EqualPolynomialsHaveOneForm) {
  EXPECT_EQ((a + 1) * (a - 1), a * a - 1);
  EXPECT_EQ(a * b + b, b * (1 + a));
  EXPECT_EQ(floorDiv(floorDiv(a + 1, 2) + 1, 2), floorDiv(a + 3, 4));
  EXPECT_EQ((2 * a - b + 3).toString(), "2*a - b + 3");
}

TEST(Dim, DividesExactlyOrNotAtAll) {
  EXPECT_EQ(exactQuotient(384 * a * (b + 1), 32 * (a * b + a)), Dim(12));
  EXPECT_EQ(exactQuotient(a * b + 1, a), std::nullopt);
  EXPECT_EQ(exactQuotient(3 * a, 2), std::nullopt);
}

TEST(Dim, ZeroBroadcastAgainstOneIsZero) {
  EXPECT_EQ(broadcastExtent(a, b).evaluate(sizes({{"a", 1}, {"b", 0}})), 0);
  EXPECT_EQ(broadcastExtent(broadcastExtent(a, b), a), broadcastExtent(b, a));
  EXPECT_EQ(broadcastExtent(min(a, 512), a), a);
}

TEST(Dim, ProvesOnlyWhatAlwaysHolds) {
  EXPECT_TRUE(provablyAtMost(min(a, 80), a));
  EXPECT_TRUE(provablyAtMost(floorDiv(a + 1, 2), a));
  EXPECT_TRUE(provablyDifferent(a, -1));
  EXPECT_FALSE(provablyAtMost(a, b));
  EXPECT_FALSE(provablyAtMost(1, a));
}

TEST(Dim, RefusesToOverflow) {
  EXPECT_THAT([] { return Dim(INT64_MAX) + 1; }, refusesWith("too large"));
  EXPECT_THAT(
      [] {
        return (a * a).evaluate(sizes({{"a", int64_t{1} << 40}}));
      },
      refusesWith("too large"));
}

TEST(Dim, AProofThatWouldOverflowIsOnlyNotFound) {
  const int64_t step = int64_t{1} << 40;
  const Dim last = floorDiv(a, step) * step;
  EXPECT_FALSE(provablyAtMost(b, last));
  EXPECT_FALSE(provablyAtMost(-a, Dim(INT64_MIN) + b));
}

TEST(Dim, TheExtremesBoundEverything) {
  EXPECT_EQ(min(a - 3, INT64_MAX), a - 3);
  EXPECT_EQ(max(INT64_MIN, 3 - a), 3 - a);
}

// A Dim, and the same computation on plain integers.
struct Expression {
  Dim dim;
  std::function<int64_t(int64_t, int64_t)> direct;
};

int64_t flooredQuotient(int64_t x, int64_t y) {
  return y == 0 ? 0
                : static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
}

Expression randomExpression(std::mt19937& random, int depth) {
  const auto kind = static_cast<int>(random() % (depth == 0 ? 3 : 11));
  const int64_t number = static_cast<int64_t>(random() % 9) - 3;
  if (kind == 0) return {a, [](int64_t x, int64_t) { return x; }};
  if (kind == 1) return {b, [](int64_t, int64_t y) { return y; }};
  if (kind == 2) return {number, [=](int64_t, int64_t) { return number; }};
  const Expression l = randomExpression(random, depth - 1);
  const Expression r = randomExpression(random, depth - 1);
  const auto both = [&](const Dim& dim, int64_t (*f)(int64_t, int64_t)) {
    return Expression{dim, [=](int64_t x, int64_t y) { return f(l.direct(x, y), r.direct(x, y)); }};
  };
  if (kind == 3) return both(l.dim + r.dim, [](int64_t x, int64_t y) { return x + y; });
  if (kind == 4) return both(l.dim - r.dim, [](int64_t x, int64_t y) { return x - y; });
  if (kind == 5) return both(l.dim * r.dim, [](int64_t x, int64_t y) { return x * y; });
  if (kind == 6) return both(floorDiv(l.dim, r.dim), flooredQuotient);
  if (kind == 7)
    return both(min(l.dim, r.dim), [](int64_t x, int64_t y) { return std::min(x, y); });
  if (kind == 8)
    return both(max(l.dim, r.dim), [](int64_t x, int64_t y) { return std::max(x, y); });
  if (kind == 9)
    return both(isLess(l.dim, r.dim), [](int64_t x, int64_t y) -> int64_t { return x < y; });
  return both(isEqual(l.dim, r.dim), [](int64_t x, int64_t y) -> int64_t { return x == y; });
}

TEST(Dim, SimplifyingAndProvingAgreeWithEvaluation) {
  std::mt19937 random(1);
  int proofs = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Expression left = randomExpression(random, 3);
    const Expression right = randomExpression(random, 2);
    const bool isProved = provablyAtMost(left.dim, right.dim);
    proofs += isProved ? 1 : 0;
    for (const int64_t x : {0, 1, 2, 3, 7}) {
      for (const int64_t y : {0, 1, 2, 5}) {
        const Bindings bound = sizes({{"a", x}, {"b", y}});
        ASSERT_EQ(left.dim.evaluate(bound), left.direct(x, y))
            << left.dim.toString() << " at " << x << ", " << y;
        ASSERT_TRUE(!isProved || left.direct(x, y) <= right.direct(x, y))
            << left.dim.toString() << " <= " << right.dim.toString();
      }
    }
    ASSERT_EQ(left.dim.substitute(sizes({{"a", 3}})).evaluate(sizes({{"b", 2}})),
              left.direct(3, 2));
  }
  EXPECT_GT(proofs, 300);
}

}  // namespace
}  // namespace mir::test
