// A few rows read the packed weights directly. For more, tensor cores are worth unpacking them, a
// slice at a time, into scratch memory.

#include <algorithm>
#include <climits>
#include <numeric>

#include "kernels/kernels.h"
#include "kernels/linear.h"

namespace mir::cuda {
namespace {

// The rows, the weights, the scales and the zero points. The epilogue's operands follow.
constexpr size_t kFixedOperands = 4;
// The views of device/few_rows.cuh that precede the epilogue's: the result and the rows.
constexpr size_t kFixedViews = 2;
constexpr int kColumnsPerThread = 2;
constexpr int kRowsPerThread = 4;

struct Weights {
  BoundView numbers, scales, zeroPoints;

  Weights columns(int64_t first, int64_t count) const {
    const auto part = [&](const BoundView& view) { return sliced(view, 0, first, count); };
    return {part(numbers), part(scales), part(zeroPoints)};
  }

  // As a PackedWeights of device/packed_weights.cuh.
  void addTo(Arguments& arguments, int64_t depth) const {
    arguments.add(numbers.data, scales.data, zeroPoints.data, numbers.shape[0], numbers.shape[1],
                  depth);
  }
};

// The most weights that one vector holds, and that registers hold as floats.
int chunkOf(const ops::PackedProduct& op) {
  constexpr int64_t kMostWeights = 32;
  return std::gcd(op.block, std::min(kMostWeights, kVectorBytes * CHAR_BIT / op.bits));
}

Source sourceOf(Source source, const ops::PackedProduct& op, const Step& step) {
  return source.type("Zero", step.operands[3].type.element)
      .constant("kBits", op.bits)
      .constant("kChunkBytes", chunkOf(op) * op.bits / CHAR_BIT)
      .constant("kChunksPerBlock", op.block / chunkOf(op));
}

Source fewRowsSource(const ops::PackedProduct& op, const Step& step, int rows) {
  return sourceOf(Source({"rows", "packed_weights", "few_rows"}, 1), op, step)
      .constant("kRows", rows)
      .constant("kColumns", kColumnsPerThread)
      .formula(op.epilogue, step.operands[0].type.element, kFixedViews,
               step.operands.size() - kFixedOperands);
}

class PackedProductKernel : public QueuedKernel {
 public:
  PackedProductKernel(const ops::PackedProduct& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        op_(op),
        oneRow_(fewRowsSource(op, step, 1)),
        fewRows_(fewRowsSource(op, step, kRowsPerThread)),
        unpack_(sourceOf(Source({"packed_weights", "unpack"}, 1), op, step).type("Raw", element)),
        align_({}, ElementType::U8, 0),
        linear_(element, element, op.epilogue, step.operands.size() - kFixedOperands) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    constexpr int64_t kMostDirectRows = 8;
    Weights weights = {launch.operands[1], launch.operands[2], launch.operands[3]};
    if (addressOf(weights.numbers.data) % kVectorBytes != 0) {
      weights.numbers = queue.scratch(denseLike(weights.numbers, ElementType::U8));
      align_.enqueue(queue, weights.numbers, launch.operands[1], {});
    }
    const int64_t columns = extentOf(launch.results[0], -1);
    if (launch.results[0].size() / columns <= kMostDirectRows)
      return enqueueFewRows(queue, launch, weights);

    const int64_t columnBytes =
        weights.scales.shape[1] * op_.block * bytesOf(weights.scales.element);
    const int64_t slice = roundUp(queue.device().sliceBytes() / columnBytes + 1, kVectorBytes);
    for (int64_t first = 0; first < columns; first += slice)
      enqueueUnpacked(queue, launch, weights.columns(first, slice), first);
  }

  void enqueueFewRows(const Queue& queue, const Launch& launch, const Weights& weights) const {
    const BoundView& result = launch.results[0];
    const BoundView& a = launch.operands[0];
    const int last = result.rank - 1;
    const BoundView starts = withAxis(withoutAxes(a, last, 1), last, result.shape[last], 0);
    Arguments arguments;
    const Rows rows = arguments.addLayoutAlong(
        {{result, starts}, launch.operands.subspan(kFixedOperands)}, last, 1);
    weights.addTo(arguments, op_.depth);
    arguments.add(byteStrideOf(a, last)).reach(a);

    // Each sum needs a thread to finish it. Beyond a warp, more threads only help to fill the GPU.
    constexpr int64_t kLeastThreads = kRowsPerThread * kColumnsPerThread;
    constexpr int64_t kWarp = 32;
    const int64_t teams = ceilDivide(rows.length, kColumnsPerThread);
    const int64_t chunks = ceilDivide(op_.depth, chunkOf(op_));
    Grid grid = gridWithThreadsPerRow(
        teams, std::clamp(chunks, kLeastThreads, std::max(kEnoughThreads / teams, kWarp)));
    grid.blocksY = ceilDivide(rows.count, kRowsPerThread);
    queue.launch(rows.count == 1 ? oneRow_ : fewRows_, grid, arguments);
  }

  void enqueueUnpacked(Queue queue, const Launch& launch, const Weights& weights,
                       int64_t first) const {
    const BoundView& a = launch.operands[0];
    const int64_t columns = weights.scales.shape[0];
    const int64_t pitch = weights.scales.shape[1] * op_.block;
    BoundView b =
        zeroStridedLike(a, a.element, queue.scratch(columns * pitch * bytesOf(a.element)));
    Arguments arguments;
    weights.addTo(arguments, op_.depth);
    arguments.add(b.data);
    queue.launch(unpack_, gridOverThreads(columns * pitch / chunkOf(op_)), arguments);

    const int last = a.rank - 1;
    b.rank -= 2;
    b = withAxis(withAxis(b, last - 1, op_.depth, 1), last, columns, pitch);
    std::vector<BoundView> extras;
    for (const BoundView& extra : launch.operands.subspan(kFixedOperands))
      extras.push_back(sliced(extra, last, first, columns));
    linear_.enqueue(
        queue, {.result = sliced(launch.results[0], last, first, columns), .a = a, .b = b}, extras);
  }

  const ops::PackedProduct& op_;
  GeneratedKernel oneRow_;
  GeneratedKernel fewRows_;
  GeneratedKernel unpack_;
  ElementwisePass align_;
  LinearPass linear_;
};

}  // namespace

std::unique_ptr<QueuedKernel> makeKernel(const ops::PackedProduct& op, const Step& step) {
  // The kernels count the depth in an int.
  if (!isSupported(op.epilogue) || std::max(op.depth, op.block) > INT_MAX / 2) return nullptr;
  return std::make_unique<PackedProductKernel>(op, step, step.operands[0].type.element);
}

}  // namespace mir::cuda
