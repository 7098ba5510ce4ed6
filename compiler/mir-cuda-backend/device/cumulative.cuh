// Each thread reduces its own run of a row, learns the total of the runs before, and goes over its
// run again. Given: T, Total, identity() and combine().

struct Arguments {
  Layout<2> layout;  // The result, then the operand.
};

DEVICE void run(const Arguments& arguments) {
  __shared__ Total ofThread[kMostThreads];
  const auto row = rowStart(arguments.layout, rowNumber());
  const i64 length = row.count == 0 ? 0 : arguments.layout.length;
  const i64 each = (length + blockDim.x - 1) / blockDim.x;
  const i64 first = threadIdx.x * each;
  const i64 end = first + each < length ? first + each : length;

  Total total = identity();
  for (i64 i = first; i < end; ++i) total = combine(total, widen(*row.at(i).address<T>(1)));
  ofThread[threadIdx.y * blockDim.x + threadIdx.x] = total;
  __syncthreads();

  total = identity();
  for (int i = 0; i < threadIdx.x; ++i)
    total = combine(total, ofThread[threadIdx.y * blockDim.x + i]);
  for (i64 i = first; i < end; ++i) {
    total = combine(total, widen(*row.at(i).address<T>(1)));
    *row.at(i).address<T>(0) = narrow<T>(total);
  }
}
