// Copies rows to longer ones, which end in zeros and hold whole, aligned packs. Given: T.

struct Arguments {
  Layout<2> layout;  // The result, then the operand, whose length it has.
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  *at.address<Pack<T>>(0) = at.load<T>(1);
}
