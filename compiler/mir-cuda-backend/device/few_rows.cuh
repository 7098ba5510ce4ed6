// A product of a few rows and packed weights, which go from memory straight to the registers. The
// threads of a row of the block share kColumns columns, and blockIdx.y picks kRows rows.

struct Arguments {
  Layout<kViews> layout;  // Along the columns: the result, the row's start, then the extras.
  PackedWeights weights;
  i64 depthStep;
};

using Real = Value<Raw>;
using Sums = Real[kRows][kColumns];

DEVICE Cursor<kViews> rowAt(const Arguments& arguments, int row) {
  return rowStart(arguments.layout, blockIdx.y * kRows + row);
}

DEVICE void addChunk(Sums& sums, const Arguments& arguments, const char* const (&rows)[kRows],
                     Index firstColumn, int chunk) {
  constexpr int kPiece = 8;
  Chunk weights[kColumns];
#pragma unroll
  for (int j = 0; j < kColumns; ++j) {
    const bool exists = firstColumn + j < arguments.weights.columns;
    weights[j] = loadChunk(arguments.weights, exists ? firstColumn + j : 0, chunk);
  }
  Sums unscaled = {};
#pragma unroll
  for (int piece = 0; piece < kChunk; piece += kPiece) {
    const int first = chunk * kChunk + piece;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Raw* start = reinterpret_cast<const Raw*>(rows[i] + first * arguments.depthStep);
      const auto x =
          loadVector<kPiece>(start, arguments.depthStep, int(arguments.weights.depth) - first);
#pragma unroll
      for (int lane = 0; lane < kPiece; ++lane) {
#pragma unroll
        for (int j = 0; j < kColumns; ++j)
          unscaled[i][j] = fma(widen(x.lanes[lane]), weights[j][piece + lane], unscaled[i][j]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
#pragma unroll
    for (int j = 0; j < kColumns; ++j)
      sums[i][j] = fma(unscaled[i][j], weights[j].scale, sums[i][j]);
  }
}

DEVICE void run(const Arguments& arguments) {
  const Index firstColumn = rowNumber() * kColumns;
  // A row past the end reads the first again.
  const char* rows[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) rows[i] = rowAt(arguments, i).address<char>(1);

  Sums sums = {};
  const int chunks = (int(arguments.weights.depth) + kChunk - 1) / kChunk;
  for (int chunk = threadIdx.x; chunk < chunks; chunk += blockDim.x)
    addChunk(sums, arguments, rows, firstColumn, chunk);

  // Each of the first threads finishes one sum.
  Real own = 0;
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    const Real sum = acrossRow(sums[i / kColumns][i % kColumns], Plus());
    if (threadIdx.x == i) own = sum;
  }
  if (threadIdx.x >= kRows * kColumns) return;
  const auto at = rowAt(arguments, threadIdx.x / kColumns).at(firstColumn + threadIdx.x % kColumns);
  at.store(0, applyFormula({{narrow<Raw>(own)}}, at));
}
