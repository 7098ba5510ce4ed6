#include "kernels/gemm_form.h"

#include <algorithm>
#include <climits>
#include <cmath>

namespace mir::cuda {
namespace {

// Positions in the Views of a product. Addends follow.
constexpr size_t kResult = 0;
constexpr size_t kA = 1;
constexpr size_t kB = 2;
constexpr size_t kFirstAddend = 3;

// The distance between rows, if each is contiguous and they don't overlap.
std::optional<int64_t> rowPitchOf(const BoundView& view) {
  const int64_t columns = extentOf(view, -1);
  const int64_t pitch = extentOf(view, -2) == 1 ? columns : strideOf(view, -2);
  if ((columns > 1 && strideOf(view, -1) != 1) || pitch < columns || pitch > INT_MAX)
    return std::nullopt;
  return pitch;
}

// cuBLAS is column-major, so it sees a row-major matrix as its transpose. That is what we want,
// because it is to compute result' = b' @ a'.
std::optional<Gemm::Matrix> transposeOf(const BoundView& view) {
  const int64_t batchStride = view.rank > 2 ? strideOf(view, -3) : 0;
  if (batchStride < 0 || std::max(extentOf(view, -1), extentOf(view, -2)) > INT_MAX)
    return std::nullopt;
  const bool isTransposed = !rowPitchOf(view);
  const std::optional<int64_t> pitch = rowPitchOf(isTransposed ? transposed(view) : view);
  if (!pitch) return std::nullopt;
  return Gemm::Matrix{
      .data = view.data, .isTransposed = isTransposed, .pitch = *pitch, .batchStride = batchStride};
}

// Batches that share one b become more rows of one product, as in [batch, sequence, k] @ [k, n].
void foldBatchesIntoRows(Views& views) {
  while (views[kResult].rank > 2 && strideOf(views[kB], -3) == 0) {
    Views folded = views;
    const int axis = views[kResult].rank - 3;
    for (size_t i = 0; i < views.size(); ++i) {
      BoundView& view = folded[i];
      if (i != kB) {
        if (view.shape[axis + 1] == 1) view.strides[axis + 1] = view.strides[axis];
        if (view.strides[axis] != view.strides[axis + 1] * view.shape[axis + 1]) return;
        view.shape[axis + 1] *= view.shape[axis];
      }
      view = withoutAxes(view, axis, 1);
    }
    if (!transposeOf(folded[kA]) || !rowPitchOf(folded[kResult])) return;
    views = folded;
  }
}

bool isBias(const BoundView& view) {
  for (int axis = 0; axis + 1 < view.rank; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != 0) return false;
  }
  return extentOf(view, -1) == 1 || strideOf(view, -1) == 1;
}

bool attachAddend(Gemm& gemm, const BoundView& view) {
  if (gemm.bias == nullptr && isBias(view)) {
    gemm.bias = view.data;
    return true;
  }
  const std::optional<Gemm::Matrix> matrix = transposeOf(view);
  if (gemm.addend.data != nullptr || !matrix || matrix->isTransposed) return false;
  gemm.addend = *matrix;
  return true;
}

// With a scale of 0 cuBLAS reads nothing, and so would lose NaNs.
bool suitsBlas(const Product& product) {
  const ElementType element = product.result.element;
  if (extentOf(product.a, -1) == 0) return false;
  if (!isFloat(element))
    return product.a.element == ElementType::I8 && product.b.element == ElementType::I8;
  if (element == ElementType::F64) return std::isnormal(product.scale);
  return std::isnormal(static_cast<float>(product.scale));
}

}  // namespace

Views batchesOf(const Product& product) {
  Views views = {product.result, product.a, product.b};
  for (BoundView& view : views) view.rank -= 2;
  return views;
}

std::optional<GemmForm> gemmFormOf(const Product& product, const Addends& addends) {
  if (!suitsBlas(product)) return std::nullopt;
  Views views = {product.result, product.a, product.b};
  for (const BoundView* addend : addends) {
    if (addend != nullptr) views.add(*addend);
  }
  // A column-major result is the row-major result of the transposed product.
  if (!rowPitchOf(product.result)) {
    for (BoundView& view : views) view = transposed(view);
    std::swap(views[kA], views[kB]);
  }
  views.simplify(views[kResult].rank - 2);
  foldBatchesIntoRows(views);

  const std::optional<Gemm::Matrix> result = transposeOf(views[kResult]);
  const std::optional<Gemm::Matrix> a = transposeOf(views[kA]);
  const std::optional<Gemm::Matrix> b = transposeOf(views[kB]);
  if (!result || result->isTransposed || !a || !b) return std::nullopt;
  const Views batches = batchesOf({.result = views[kResult], .a = views[kB], .b = views[kA]});
  Gemm gemm = {.element = product.a.element,
               .rows = extentOf(views[kResult], -1),
               .columns = extentOf(views[kResult], -2),
               .depth = extentOf(views[kA], -1),
               .batches = batches[0].size(),
               .scale = product.scale,
               .a = *b,
               .b = *a,
               .result = *result};
  for (size_t i = kFirstAddend; i < views.size(); ++i) {
    if (!attachAddend(gemm, views[i])) return std::nullopt;
  }
  return GemmForm{gemm, batches};
}

}  // namespace mir::cuda
