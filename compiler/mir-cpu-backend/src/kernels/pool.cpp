#include "conversion.h"
#include "functions.h"
#include "kernels/kernels.h"
#include "kernels/sliding.h"
#include "mir/ir/op_traits.h"
#include "nest.h"

namespace mir::cpu {
namespace {

using ops::Pooling;

// The input and the result are dense, with their channels last, and vectors run along those.
class PoolKernel : public Kernel {
 public:
  PoolKernel(const Machine& machine, const ops::Pool& op, ElementType type)
      : machine_(machine),
        op_(op),
        type_(type),
        lane_(*laneOf(type)),
        load_(machine.simd, type, lane_),
        copy_(machine.simd, lane_, lane_),
        store_(machine.simd, lane_, type),
        combine_(findFunction(machine.simd, op.kind == Pooling::Max ? Function::Max : Function::Add,
                              lane_)),
        divide_(findFunction(machine.simd, Function::Div, lane_)) {}

  size_t workspaceBytes(const Launch& launch) const override {
    return Scratch::total(machine_, bytesPerWorker(launch));
  }

  void run(const Launch& launch) const override {
    const Sliding sliding(op_.window, op_.kernel, launch);
    const int64_t channels = launch.results[0].shape[1];
    const auto width = static_cast<int64_t>(bytesOf(type_));
    const double work = 4.0 * static_cast<double>(sliding.taps() * (channels + 32));
    machine_.forRanges(sliding.positions(), work, [&](int64_t first, int64_t last, int worker) {
      Scratch scratch(launch.workspace, bytesPerWorker(launch), worker);
      const int64_t most = positionsAtOnce(channels);
      const Plane totals = rowMajorPlane(scratch.take<double>(most * channels), channels);
      const Plane widened = rowMajorPlane(scratch.take<double>(most * channels), channels);
      Sliding::Cursor cursor = sliding.cursorAt(first);
      for (int64_t position = first, rows = 0; position < last;
           position += rows, sliding.advance(cursor, rows)) {
        rows = std::min({sliding.positionsAlike(cursor), most, last - position});
        int64_t count = 0;
        for (int64_t number = 0; number * sliding.lineLength() < sliding.taps(); ++number) {
          const Sliding::Line line = sliding.line(cursor, number);
          for (int64_t tap = 0; tap < line.last - line.first; ++tap) {
            const Plane x = rowMajorPlane(
                launch.operands[0].data + (line.offset + tap * sliding.tapStride()) * width,
                sliding.positionStride());
            if (count == 0 || type_ != lane_)
              load_(count == 0 ? totals : widened, x, rows, channels);
            if (count++ > 0)
              combine_(totals, std::array{totals, type_ != lane_ ? widened : x}.data(), rows,
                       channels);
          }
        }
        finish(totals, rows * channels, count,
               op_.kind == Pooling::PaddedMean ? sliding.tapsWithinPadding(cursor) : count);
        store_(rowMajorPlane(launch.results[0].data + position * channels * width, 0), totals, 1,
               rows * channels);
      }
    });
  }

 private:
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
  ElementType lane_;
  Conversion load_;
  Conversion copy_;
  Conversion store_;
  MapFunction combine_;
  MapFunction divide_;
};

}  // namespace

KernelPointer makePool(const Machine& machine, const ops::Pool& op, const Step& step) {
  return std::make_unique<PoolKernel>(machine, op, step.operands[0].type.element);
}

}  // namespace mir::cpu
