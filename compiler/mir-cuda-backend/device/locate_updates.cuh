// Lists where each position of a Scatter's indices reads the updates, and where it writes the data.

struct Arguments {
  // The targets, the sources, the updates, then the indices.
  Layout<3 + kIndices> layout;
  Indexing indexing;
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  i64 bytes = 0, cell = 0;
  *at.address<i64>(0) = arguments.indexing.locate(at, 0, bytes, cell) ? bytes : -1;
  *at.address<i64>(1) = at.offset[2];
}
