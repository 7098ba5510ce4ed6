// Lists the matrices of a product whose batch axes have no single stride, as cuBLAS wants them.

struct Arguments {
  Layout<3> batches;
  char** lists;  // One for each view, in a row.
};

KERNEL run(BY_VALUE Arguments arguments) {
  const i64 count = arguments.batches.packs();
  if (threadNumber() >= count) return;
  const auto batch = elementAt(arguments.batches, threadNumber());
#pragma unroll
  for (int view = 0; view < 3; ++view)
    arguments.lists[view * count + threadNumber()] = batch.address<char>(view);
}
