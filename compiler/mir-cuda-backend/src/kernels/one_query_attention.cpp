#include <algorithm>
#include <bit>

#include "kernels/attention.h"

namespace mir::cuda {
namespace {

// Enough for each to read one vector of a key, and one of its value.
int lanesPerKey(const Step& step) {
  constexpr int64_t kLeastLanes = 8;
  constexpr int64_t kMostLanes = 32;
  const Type& values = step.operands[2].type;
  const int64_t lanes =
      ceilDivide(values.shape.back().constant().value_or(0), Source::widthFor(values.element));
  return std::bit_ceil<uint32_t>(std::clamp(lanes, kLeastLanes, kMostLanes));
}

}  // namespace

OneQueryAttention::OneQueryAttention(const ops::Attention& op, const Step& step)
    : scale_(op.scale),
      lanesPerKey_(lanesPerKey(step)),
      kernel_(Source({"rows", "one_query"}, 1)
                  .constant("kZeroNaN", op.zeroNaN)
                  .constant("kLanes", lanesPerKey_)
                  .constant("kVector", Source::widthFor(step.results[0].type.element))
                  .formula(op.scores, step.results[0].type.element, AttentionViews::kFixedViews,
                           step.operands.size() - AttentionViews::kFixedOperands)) {}

void OneQueryAttention::enqueue(Queue queue, const AttentionViews& views) const {
  const auto& [result, q, k, v, extras] = views;
  Arguments arguments;
  const Rows rows = arguments.addLayoutAlong(views.alongKeys(), result.rank - 2, kernel_.width());
  const int64_t columnsPerBlock = lanesPerKey_ * Source::widthFor(result.element);
  const int64_t blocks = rows.count * ceilDivide(extentOf(v, -1), columnsPerBlock);

  constexpr int64_t kMostSplits = 32;
  constexpr int64_t kLeastRounds = 2;
  static_assert(kEnoughThreads / kBlockThreads <= CudaDevice::kCounters);
  const int64_t mostSplits =
      std::clamp(kEnoughThreads / kBlockThreads / blocks, int64_t{1}, kMostSplits);
  const int64_t keysPerRound = kBlockThreads / lanesPerKey_;
  const int64_t rounds = std::max(ceilDivide(rows.length, mostSplits * keysPerRound), kLeastRounds);
  const int splits = ceilDivide(rows.length, rounds * keysPerRound);
  // The room doesn't depend on the keys, so that a decoder's workspace stays where it is.
  const int64_t partialBytes = (2 + columnsPerBlock) * bytesOf(accumulatorOf(result.element));
  std::byte* partials = queue.scratch(mostSplits > 1 ? blocks * mostSplits * partialBytes : 0);

  arguments.add(extentOf(q, -1), extentOf(v, -1));
  for (const BoundView* view : {&result, &q, &k, &v})
    arguments.add(byteStrideOf(*view, -1)).reach(*view);
  arguments.add(rounds * keysPerRound, scale_, partials, queue.device().counters());
  queue.launch(kernel_, {.blocks = blocks, .blocksY = splits}, arguments);
}

}  // namespace mir::cuda
