// Views: the result, the operand, then the epilogue's extras. Given: kCentered.

struct Arguments {
  Layout<kViews> layout;
  f64 epsilon;
};

using Real = Value<Raw>;

template <class Row, class Term>
DEVICE Real meanOf(const Row& share, Term term) {
  Real sum = 0;
  share.forEachValue([&](Real x) { sum += term(x); });
  return acrossRow(sum, Plus()) / Real(share.row.length);
}

DEVICE void run(const Arguments& arguments) {
  using At = Cursor<kViews>;
  const auto share = shareOfRow(arguments.layout, [](const At& at) { return at.load<Raw>(1); });

  // The second mean takes up the rounding of the first, which matters when values are far from 0.
  const Real rough = kCentered ? meanOf(share, [](Real x) { return x; }) : 0;
  const Real rest = kCentered ? meanOf(share, [&](Real x) { return x - rough; }) : 0;
  const auto centre = [&](Real x) { return x - rough - rest; };
  const Real variance = meanOf(share, [&](Real x) { return centre(x) * centre(x); });
  const Real factor = 1 / sqrt(variance + Real(arguments.epsilon));

  share.forEachPack([&](const At& at, Pack<Raw> pack) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane)
      pack.lanes[lane] = narrow<Raw>(centre(widen(pack.lanes[lane])) * factor);
    at.store(0, applyFormula(pack, at));
  });
}
