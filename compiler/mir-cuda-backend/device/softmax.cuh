// Views: the result, the operand, then the extras of a formula that is applied first. The result
// may be the operand. Given: kLog, kZeroNaN.

struct Arguments {
  Layout<kViews> layout;
};

DEVICE void run(const Arguments& arguments) {
  using Real = Value<Result>;
  using At = Cursor<kViews>;
  const auto share =
      shareOfRow(arguments.layout, [](const At& at) { return applyFormula(at.load<Raw>(1), at); });

  Real largest = negativeInfinity();
  share.forEachValue([&](Real x) { largest = Larger()(largest, x); });
  largest = acrossRow(largest, Larger());
  // For a logarithm, the ones that the largest contribute are kept apart, or they would swallow a
  // tiny sum of the rest.
  Real sum = 0, ones = 0;
  share.forEachValue([&](Real x) {
    const bool isApart = kLog && x - largest == 0;
    sum += isApart ? 0 : exp(x - largest);
    ones += isApart;
  });
  sum = acrossRow(sum, Plus());
  if constexpr (kLog) ones = acrossRow(ones, Plus());

  const Real normaliser = kLog ? log1p(ones - 1 + sum) : 1 / sum;
  share.forEachPack([&](const At& at, Pack<Result> pack) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      const Real x = widen(pack.lanes[lane]) - largest;
      const Real y = kLog ? x - normaliser : exp(x) * normaliser;
      pack.lanes[lane] = narrow<Result>(kZeroNaN && y != y ? 0 : y);
    }
    at.store(0, pack);
  });
}
