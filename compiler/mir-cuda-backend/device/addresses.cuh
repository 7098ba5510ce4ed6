// Lists the matrices of a product whose batch axes have no single stride, as cuBLAS wants them.

struct Arguments {
  Layout<3> batches;
  char** lists[3];
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.batches.packs()) return;
  const auto batch = elementAt(arguments.batches, threadNumber());
#pragma unroll
  for (int view = 0; view < 3; ++view)
    arguments.lists[view][threadNumber()] = batch.address<char>(view);
}
