// Views: the result, then the formula's operands.

struct Arguments {
  Layout<kViews> layout;
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  at.store(0, applyFormula(at.load<Raw>(1), at));
}
