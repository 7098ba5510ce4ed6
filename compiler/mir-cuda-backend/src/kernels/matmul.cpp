#include "kernels/matmul.h"

#include <algorithm>

#include "kernels/gemm_form.h"

namespace mir::cuda {
namespace {

// Many of cuBLAS's kernels put the batch on an axis of the grid that holds no more.
constexpr int64_t kMostBatches = 65535;

ElementType sumTypeOf(ElementType result) {
  if (isFloat(result)) return accumulatorOf(result);
  return bytesOf(result) == 8 ? ElementType::U64 : ElementType::U32;
}

// Given pointer arrays, cuBLAS can't see the addresses, and assumes that they are as aligned as the
// pitches.
bool suitsPointerArrays(const GemmForm& form) {
  constexpr uint64_t kAlignment = 16;
  const auto isAligned = [](const BoundView& view) {
    uint64_t bits = addressOf(view.data);
    for (int axis = 0; axis < view.rank; ++axis) bits |= byteStrideOf(view, axis);
    return bits % kAlignment == 0;
  };
  return std::all_of(form.batches.begin(), form.batches.end(), isAligned);
}

// Calls `multiply` on runs of batches that lie `batchStride * unit` bytes apart.
void inRunsOfBatches(Gemm gemm, int64_t unit, auto&& multiply) {
  for (int64_t left = gemm.batches; left > 0; left -= kMostBatches) {
    gemm.batches = std::min(left, kMostBatches);
    multiply(gemm);
    for (Gemm::Matrix* matrix : {&gemm.result, &gemm.a, &gemm.b})
      matrix->data += gemm.batches * matrix->batchStride * unit;
  }
}

}  // namespace

Matmul::Matmul(ElementType a, ElementType b, ElementType result)
    : addresses_(Source({"addresses"}, 1)),
      tiled_(Source({"product"}, 1)
                 .type("A", a)
                 .type("B", b)
                 .type("Result", result)
                 .type("Sum", sumTypeOf(result))) {}

void Matmul::enqueue(Queue queue, const Product& product) const {
  if (tryEnqueueFused(queue, product, {})) return;
  if (tryEnqueuePlain(queue, product)) return;
  enqueueTiled(queue, product);
}

bool Matmul::tryEnqueueFused(Queue queue, const Product& product, const BlasEpilogue& epilogue) {
  const std::optional<GemmForm> form = gemmFormOf(product, epilogue);
  if (!form || form->batches[0].rank > 1 || form->gemm.batches > kMostBatches) return false;
  Blas& blas = queue.device().blas();
  std::byte* workspace = queue.scratch(blas.workspaceBytes());
  if (!blas.offers(form->gemm)) return false;
  if (!queue.isRehearsal()) blas.multiplyFused(form->gemm, workspace);
  return true;
}

bool Matmul::tryEnqueuePlain(Queue queue, const Product& product) const {
  const std::optional<GemmForm> form = gemmFormOf(product);
  if (!form) return false;
  Gemm gemm = form->gemm;
  Blas& blas = queue.device().blas();
  blas.preparePlain();
  std::byte* workspace = queue.scratch(blas.workspaceBytes());
  if (form->batches[0].rank <= 1) {
    if (queue.isRehearsal()) return true;
    inRunsOfBatches(gemm, bytesOf(gemm.element),
                    [&](const Gemm& run) { blas.multiplyPlain(run, workspace); });
    return true;
  }

  // Scratch is taken before alignment is asked about, since a caller's may differ from a
  // rehearsal's.
  const std::array matrices = {&gemm.result, &gemm.a, &gemm.b};
  const size_t arrayBytes = gemm.batches * sizeof(void*);
  std::byte* arrays = queue.scratch(matrices.size() * arrayBytes);
  if (!suitsPointerArrays(*form)) return false;
  Arguments arguments;
  const Rows rows = arguments.addLayout(form->batches);
  arguments.add(arrays);
  queue.launch(addresses_, Grid::overPacks(rows), arguments);
  if (queue.isRehearsal()) return true;
  for (size_t i = 0; i < matrices.size(); ++i) {
    matrices[i]->data = arrays + i * arrayBytes;
    matrices[i]->batchStride = 1;
  }
  inRunsOfBatches(gemm, sizeof(void*),
                  [&](const Gemm& run) { blas.multiplyPointerArrays(run, workspace); });
  return true;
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
