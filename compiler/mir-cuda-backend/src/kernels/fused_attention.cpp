#include <algorithm>
#include <cmath>

#include "kernels/attention.h"

namespace mir::cuda {
namespace {

// Of device/fused_attention.cuh.
constexpr int kQueriesPerBlock = 64;
constexpr int kThreads = 128;
constexpr int kScoresPerPack = 2;

// The width of a head, if whole vectors make it up and registers can hold it.
std::optional<int64_t> suitableWidth(const View& view) {
  constexpr int64_t kMostWidth = 128;
  const int64_t width = view.type.shape.back().constant().value_or(0);
  if (width < 1 || width > kMostWidth || width % Source::widthFor(view.type.element) != 0)
    return std::nullopt;
  return width;
}

// [batch, head, position, feature], if it can be that with no axis repeated or reversed.
std::optional<BoundView> asHeads(BoundView view) {
  constexpr int kRank = 4;
  if (view.rank > kRank) return std::nullopt;
  while (view.rank < kRank) view = withAxis(view, 0, 1, 0);
  for (int axis = kRank - 2; axis >= 0; --axis) {
    if (view.shape[axis] == 1) view.strides[axis] = view.shape[axis + 1] * view.strides[axis + 1];
    if (view.strides[axis] < 1) return std::nullopt;
  }
  return view;
}

}  // namespace

FusedAttention::FusedAttention(const ops::Attention& op, const Step& step) : op_(op) {
  const ElementType element = step.results[0].type.element;
  const std::optional<int64_t> depth = suitableWidth(step.operands[1]);
  const std::optional<int64_t> columns = suitableWidth(step.operands[2]);
  if ((element != ElementType::F16 && element != ElementType::BF16) || !depth || !columns) return;
  kernel_.emplace(Source({"tensor_cores", "fused_attention"}, kScoresPerPack)
                      .constant("kZeroNaN", op.zeroNaN)
                      .constant("kDepth", *depth)
                      .constant("kColumns", *columns)
                      .formula(op.scores, element, AttentionViews::kFixedViews,
                               step.operands.size() - AttentionViews::kFixedOperands));
}

bool FusedAttention::tryEnqueue(const Queue& queue, const AttentionViews& views) const {
  const auto& [result, q, k, v, extras] = views;
  if (!kernel_ || queue.device().gpu().architecture() < kAmpere || !hasAlignedRows(result) ||
      !hasAlignedRows(q) || !hasAlignedRows(k) || !hasAlignedRows(v))
    return false;
  if (tryEnqueueDnn(queue, views)) return true;

  // The kernel goes through k and v itself.
  Views firstQuery = views.alongKeys();
  const int keyAxis = result.rank - 2;
  for (size_t i = 0; i < AttentionViews::kFixedViews; ++i) firstQuery[i].strides[keyAxis] = 0;
  Arguments arguments;
  const Rows rows = arguments.addLayoutAlong(firstQuery, keyAxis, kScoresPerPack);
  arguments.add(byteStrideOf(result, -2), byteStrideOf(q, -2), int64_t{0}, int64_t{0});
  for (const BoundView& extra : extras) {
    arguments.add(byteStrideOf(extra, -2)).reach(extra);
    if (strideOf(extra, -1) != 0) arguments.movePacksAlong(extra, -2);
  }
  for (const BoundView* view : {&result, &q, &k, &v}) arguments.reach(*view);
  const int64_t queries = extentOf(q, -2);
  arguments.add(queries, byteStrideOf(k, -2), byteStrideOf(v, -2), op_.scale);
  const int64_t blocks = rows.count * ceilDivide(queries, kQueriesPerBlock);
  queue.launch(*kernel_, {.blocks = blocks, .threadsX = kThreads}, arguments);
  return true;
}

// It has its own answer for a row that is wholly masked, so it gets no mask. It also compiles for
// each shape, which only long sequences repay.
bool FusedAttention::tryEnqueueDnn(const Queue& queue, const AttentionViews& views) const {
  constexpr int64_t kLeastLength = 512;
  if (!op_.scores.empty() || op_.zeroNaN || op_.scale <= 0 ||
      !std::isnormal(static_cast<float>(op_.scale)) ||
      std::min(extentOf(views.q, -2), extentOf(views.k, -2)) < kLeastLength)
    return false;
  const std::optional<BoundView> result = asHeads(views.result);
  const std::optional<BoundView> q = asHeads(views.q);
  const std::optional<BoundView> k = asHeads(views.k);
  const std::optional<BoundView> v = asHeads(views.v);
  return result && q && k && v && queue.tryCallDnn(DnnAttention{*result, *q, *k, *v, op_.scale});
}

}  // namespace mir::cuda
