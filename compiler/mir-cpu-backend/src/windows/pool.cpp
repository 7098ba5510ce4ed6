#include "elementwise/conversion.h"
#include "elementwise/functions.h"
#include "kernels.h"
#include "loops/loop_nest.h"
#include "mir/ir/functions.h"
#include "mir/ir/quantization.h"
#include "windows/sliding_window.h"

namespace mir::cpu {
namespace {

using ops::Pooling;

MapFunction combinerFor(const InstructionSet& isa, Pooling kind, ElementType lane) {
  if (isByte(lane)) return isa.largerBytes[isSigned(lane) ? 1 : 0];
  return findFunction(isa, kind == Pooling::Max ? Function::Max : Function::Add, lane);
}

// The input and the result are dense, with their channels last, and vectors run along those.
class PoolKernel : public Kernel {
 public:
  PoolKernel(const Machine& machine, const ops::Pool& op, ElementType type, ElementType result)
      : machine_(machine),
        op_(op),
        type_(type),
        width_(widthOf(type)),
        resultWidth_(widthOf(result)),
        lane_(op.kind == Pooling::Max && isByte(type) ? type : *laneOf(type)),
        load_(machine.isa, type, lane_),
        copy_(machine.isa, lane_, lane_),
        store_(machine.isa, lane_, result),
        combine_(combinerFor(machine.isa, op.kind, lane_)),
        divide_(findFunction(machine.isa, Function::Div, *laneOf(type))) {}

  size_t workspaceBytes(const Launch& launch) const override {
    return machine_.workspaceFor(bytesPerWorker(launch));
  }

  void run(const Launch& launch) const override {
    const SlidingWindow window(op_.window, op_.kernel, launch);
    // Finding a tap takes as long as this many channels.
    constexpr int64_t kChannelsOfOverhead = 32;
    const int64_t channels = launch.results[0].shape[1];
    const double work =
        kWorkOfFunction * static_cast<double>(window.taps() * (channels + kChannelsOfOverhead));
    machine_.forRanges(window.positions(), work, [&](int64_t first, int64_t last, int worker) {
      pool(launch, window, first, last, Scratch(launch.workspace, bytesPerWorker(launch), worker));
    });
  }

 private:
  // Neighbouring positions that meet the padding alike, and so are pooled together.
  struct Group {
    int64_t positions;
    int64_t channels;
    Plane totals;
    Plane widened;  // For a tap that is not stored in the lane type.
  };

  void pool(const Launch& launch, const SlidingWindow& window, int64_t first, int64_t last,
            Scratch scratch) const {
    const int64_t channels = launch.results[0].shape[1];
    const int64_t most = positionsAtOnce(channels);
    Group group = {.channels = channels};
    group.totals = rowMajorPlane(scratch.take<double>(most * channels), channels);
    group.widened = rowMajorPlane(scratch.take<double>(most * channels), channels);
    SlidingWindow::Cursor cursor = window.cursorAt(first);
    for (int64_t position = first; position < last; position += group.positions) {
      group.positions = std::min({window.positionsAlike(cursor), most, last - position});
      const int64_t taps = combineTaps(launch.operands[0], window, cursor, group);
      const int64_t divisor =
          op_.kind == Pooling::PaddedMean ? window.tapsWithinPadding(cursor) : taps;
      const int64_t size = group.positions * channels;
      finish(group.totals, size, taps, divisor);
      std::byte* result = launch.results[0].data + position * channels * resultWidth_;
      store_(rowMajorPlane(result, 0), group.totals, 1, size);
      window.advance(cursor, group.positions);
    }
  }

  // Returns how many of them lie in the input.
  int64_t combineTaps(const BoundView& x, const SlidingWindow& window,
                      const SlidingWindow::Cursor& cursor, const Group& group) const {
    int64_t count = 0;
    for (int64_t number = 0; number * window.lineLength() < window.taps(); ++number) {
      const SlidingWindow::Line line = window.line(cursor, number);
      for (int64_t tap = 0; tap < line.last - line.first; ++tap) {
        const int64_t start = line.offset + tap * window.tapStride();
        const Plane elements = rowMajorPlane(x.data + start * width_, window.positionStride());
        if (count == 0) {
          load_(group.totals, elements, group.positions, group.channels);
        } else {
          combineTap(elements, group);
        }
        ++count;
      }
    }
    return count;
  }

  void combineTap(const Plane& elements, const Group& group) const {
    const bool widens = type_ != lane_;
    if (widens) load_(group.widened, elements, group.positions, group.channels);
    const std::array arguments = {group.totals, widens ? group.widened : elements};
    combine_(group.totals, arguments.data(), group.positions, group.channels);
  }

  static int64_t positionsAtOnce(int64_t channels) {
    return ceilDivide(1024, std::max<int64_t>(channels, 1));
  }

  static size_t bytesPerWorker(const Launch& launch) {
    const int64_t channels = launch.results[0].shape[1];
    return 2 * Scratch::bytesFor<double>(positionsAtOnce(channels) * channels);
  }

  void finish(const Plane& totals, int64_t size, int64_t count, int64_t divisor) const {
    alignas(double) std::array<std::byte, sizeof(double)> scalar;
    const Plane repeated = {scalar.data(), 0, 0};
    if (count == 0) {
      storeScalar(
          lane_, scalar.data(),
          identityOf(op_.kind == Pooling::Max ? ops::Reduction::Max : ops::Reduction::Sum, type_));
      copy_(totals, repeated, 1, size);
    }
    if (op_.kind != Pooling::Mean && op_.kind != Pooling::PaddedMean) return;
    storeScalar(lane_, scalar.data(), Scalar::ofReal(static_cast<double>(divisor)));
    divide_(totals, std::array{totals, repeated}.data(), 1, size);
  }

  const Machine& machine_;
  ops::Pool op_;
  ElementType type_;
  int64_t width_;
  int64_t resultWidth_;
  ElementType lane_;
  Conversion load_;
  Conversion copy_;
  Conversion store_;
  MapFunction combine_;
  MapFunction divide_;
};

KernelPointer makePool(const ops::Pool& op, const Request& request) {
  return std::make_unique<PoolKernel>(request.machine, op, request.element(0),
                                      request.resultElement());
}

}  // namespace

std::vector<KernelRow> poolKernels() { return {kernelFor(makePool, Layout::ChannelsLast)}; }

}  // namespace mir::cpu
