#include "kernels/matmul.h"

#include <algorithm>

#include "kernels/gemm_form.h"

namespace mir::cuda {
namespace {

// Many of cuBLAS's kernels put the batch on an axis of the grid that holds 65,535. An even number
// keeps each run of a list of addresses aligned.
constexpr int64_t kMostBatches = 65534;

ElementType sumTypeOf(ElementType result) {
  if (isFloat(result)) return accumulatorOf(result);
  return bytesOf(result) == 8 ? ElementType::U64 : ElementType::U32;
}

// Given pointer arrays, cuBLAS can't see the addresses, and assumes that they are as aligned as the
// pitches.
bool suitsPointerArrays(const GemmForm& form) {
  const auto isAligned = [](const BoundView& view) {
    uint64_t bits = addressOf(view.data);
    for (int axis = 0; axis < view.rank; ++axis) bits |= byteStrideOf(view, axis);
    return bits % kVectorBytes == 0;
  };
  return std::all_of(form.batches.begin(), form.batches.end(), isAligned);
}

// Launches nothing, and returns false, unless cuBLAS takes all the batches. They lie
// `batchStride * unit` bytes apart.
bool tryEnqueueRuns(Queue queue, Gemm gemm, Blas::Batches batches, int64_t unit) {
  Blas& blas = queue.device().blas();
  std::byte* workspace = queue.scratch(blas.workspaceBytes());
  std::vector<LibraryCall> calls;
  for (int64_t left = gemm.batches; left > 0; left -= kMostBatches) {
    gemm.batches = std::min(left, kMostBatches);
    std::optional<LibraryCall> call = blas.plain(gemm, batches, workspace);
    if (!call) return false;
    calls.push_back(std::move(*call));
    for (Gemm::Matrix* matrix : {&gemm.result, &gemm.a, &gemm.b})
      matrix->data += gemm.batches * matrix->batchStride * unit;
  }
  for (LibraryCall& call : calls) queue.call(std::move(call));
  return true;
}

}  // namespace

Matmul::Matmul(ElementType a, ElementType b, ElementType result)
    : addresses_(Source({"addresses"}, 1)),
      tiled_(Source({"product"}, 1)
                 .type("A", a)
                 .type("B", b)
                 .type("Result", result)
                 .type("Sum", sumTypeOf(result))) {}

void Matmul::enqueue(const Queue& queue, const Product& product) const {
  if (tryEnqueueFused(queue, product, {})) return;
  if (tryEnqueuePlain(queue, product)) return;
  enqueueTiled(queue, product);
}

bool Matmul::tryEnqueueFused(Queue queue, const Product& product, const Addends& addends) {
  const std::optional<GemmForm> form = gemmFormOf(product, addends);
  if (!form || form->batches[0].rank > 1 || form->gemm.batches > kMostBatches) return false;
  Blas& blas = queue.device().blas();
  std::optional<LibraryCall> call = blas.fused(form->gemm, queue.scratch(blas.workspaceBytes()));
  if (call) queue.call(std::move(*call));
  return call.has_value();
}

bool Matmul::tryEnqueuePlain(Queue queue, const Product& product) const {
  const std::optional<GemmForm> form = gemmFormOf(product);
  if (!form || !isFloat(form->gemm.element)) return false;
  Gemm gemm = form->gemm;
  if (form->batches[0].rank <= 1)
    return tryEnqueueRuns(queue, gemm, Blas::Batches::Strided, bytesOf(gemm.element));
  if (!suitsPointerArrays(*form)) return false;

  Arguments arguments;
  const Rows rows = arguments.addLayout(form->batches);
  // cuBLAS may read a list in vectors, and scratch memory is aligned and padded for that.
  for (Gemm::Matrix* matrix : {&gemm.result, &gemm.a, &gemm.b}) {
    matrix->data = queue.scratch(gemm.batches * sizeof(void*));
    matrix->batchStride = 1;
    arguments.add(matrix->data);
  }
  queue.launch(addresses_, gridOverPacks(rows), arguments);
  return tryEnqueueRuns(queue, gemm, Blas::Batches::Listed, sizeof(void*));
}

void Matmul::enqueueTiled(const Queue& queue, const Product& product) const {
  constexpr int kTile = 64;
  constexpr int kSide = 16;
  const int64_t rows = extentOf(product.result, -2);
  const int64_t columns = extentOf(product.result, -1);
  const Views batches = batchesOf(product);
  Arguments arguments;
  arguments.addLayout(batches);
  arguments.add(rows, columns, extentOf(product.a, -1));
  for (const BoundView& matrix : {product.result, product.a, transposed(product.b)})
    arguments.add(strideOf(matrix, -2), strideOf(matrix, -1));
  arguments.add(product.scale);
  const int64_t tiles = ceilDivide(rows, kTile) * ceilDivide(columns, kTile);
  const Grid grid = {.blocks = batches[0].size() * tiles, .threadsX = kSide, .threadsY = kSide};
  queue.launch(tiled_, grid, arguments);
}

}  // namespace mir::cuda
