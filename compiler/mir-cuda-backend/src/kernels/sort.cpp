#include "kernels/sort.h"

#include <algorithm>

#include "kernels/kernels.h"

namespace mir::cuda {
namespace {

// So many runs become one in each round.
constexpr int kFanIn = 16;

class TopKKernel : public QueuedKernel {
 public:
  TopKKernel(const ops::TopK& op, const Step& step)
      : QueuedKernel(step), pass_(step.operands[0].type.element, op.largest) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    pass_.enqueue(queue, launch.results[0], launch.operands[0]);
  }

  SortPass pass_;
};

}  // namespace

SortPass::SortPass(ElementType element, bool largestFirst)
    : merge_(Source({"merge_runs"}, 1)
                 .type("T", element)
                 .constant("kLargest", largestFirst)
                 .constant("kFanIn", kFanIn)) {}

void SortPass::enqueue(Queue queue, const BoundView& positions, const BoundView& elements) const {
  const int last = elements.rank - 1;
  const int64_t length = elements.shape[last];
  const int64_t count = positions.shape[last];
  const auto starts = [&](const BoundView& view) { return withoutAxes(view, last, 1); };
  const auto keptOf = [&](int64_t span) { return std::min(count, span); };

  // The rounds take turns with two lists. The first round's is the longest.
  BoundView room = elements;
  room.shape[last] =
      length > kFanIn ? std::min(ceilDivide(length, kFanIn) * keptOf(kFanIn), length) : 0;
  BoundView runs = queue.scratch(denseLike(room, ElementType::I64));
  BoundView spare = queue.scratch(denseLike(room, ElementType::I64));
  int64_t span = 1;
  do {
    const int64_t mergedSpan = span * kFanIn;
    const BoundView& merged = mergedSpan >= length ? positions : spare;
    const int64_t runCount = ceilDivide(length, span);
    const int64_t threads = starts(elements).size() * runCount * keptOf(span);
    Arguments arguments;
    arguments.addLayout({starts(merged), starts(runs), starts(elements)});
    arguments.add(byteStrideOf(merged, last), byteStrideOf(elements, last));
    arguments.add(length, span, runCount, keptOf(span), keptOf(mergedSpan));
    arguments.reach(elements);
    arguments.reach(threads);
    queue.launch(merge_, gridOverThreads(threads), arguments);
    std::swap(runs, spare);
    span = mergedSpan;
  } while (span < length);
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::TopK& op, const Step& step) {
  return std::make_unique<TopKKernel>(op, step);
}

}  // namespace mir::cuda
