// One filter for each channel. Vectors run along the channels, and on along the width if those are
// few. Taps that fall in the padding are left out.

#include <numeric>

#include "gemm/epilogue.h"
#include "windows/conv.h"

namespace mir::cpu {
namespace {

struct DepthwiseSchedule {
  ConvLoops loops;
  int64_t blocks = 0;  // Of each run of positions.
  double workPerBlock = 0;
  size_t filterBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

// How many neighbouring pixels to take for one, so that their channels fill whole vectors.
int64_t pixelsTogether(const InstructionSet& isa, const ops::Conv& op) {
  if (op.groups >= isa.lanes || op.window.strides.back() != 1) return 1;
  return std::lcm(op.groups, 2 * isa.lanes) / op.groups;
}

// [taps, copies, channels].
Filters::Layout tapsThenChannels(const InstructionSet& isa, int64_t copies) {
  const auto bytes = [copies](const Filters::Matrix& filters) {
    return filters.depth * copies * filters.count * kFloatBytes;
  };
  const Conversion copy(isa, ElementType::F32, ElementType::F32);
  const auto arrange = [copy, copies](std::byte* to, const Filters::Matrix& filters) {
    const Plane all = rowMajorPlane(to, copies * filters.count);
    for (int64_t i = 0; i < copies; ++i) {
      copy(offset(all, kFloatBytes, 0, i * filters.count), transposed(filters.elements),
           filters.depth, filters.count);
    }
  };
  return {"depthwise, " + std::to_string(copies) + " copies", bytes, arrange};
}

class DepthwiseConv : public ScheduledKernel<DepthwiseSchedule> {
 public:
  DepthwiseConv(const ops::Conv& op, const Request& request, const std::optional<Weights>& weights)
      : machine_(request.machine),
        window_(op.window),
        channels_(op.groups),
        together_(pixelsTogether(machine_.isa, op)),
        blockRows_(std::max(kBlockElements / channels_, kFewestRows)),
        epilogue_(machine_.isa, op.epilogue, ElementType::F32, 1, request.extras(kFirstExtraOfConv),
                  together_ == 1 ? std::optional(1) : std::nullopt),
        filters_(request, weights, tapsThenChannels(machine_.isa, together_)) {}

  bool readsOperand(size_t index) const override { return index != 1 || !filters_.areConstant(); }

 private:
  // The sums that wait in cache for the epilogue.
  static constexpr int64_t kBlockElements = 8192;
  static constexpr int64_t kFewestRows = 48;

  DepthwiseSchedule schedule(const Launch& launch) const override {
    DepthwiseSchedule s = {.loops = ConvLoops(window_, launch)};
    const int64_t positions = s.loops.positions.extent;
    const int64_t taps = s.loops.window.taps();
    s.blocks = ceilDivide(positions, blockRows_);
    const auto sums = static_cast<double>(std::min(blockRows_, positions) * channels_);
    s.workPerBlock = sums * (2 * static_cast<double>(taps) + 2 * kWorkOfFunction);
    s.filterBytes = filters_.workspaceBytes(launch.operands[1]);
    s.bytesPerWorker = Scratch::bytesFor<float>(blockRows_ * channels_) +
                       Scratch::bytesFor<DepthwiseTap>(taps) + epilogue_.scratchBytes();
    s.workspaceBytes = s.filterBytes + machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const DepthwiseSchedule& s, const Launch& launch) const override {
    const auto* filters =
        reinterpret_cast<const float*>(filters_.get(launch.operands[1], launch.workspace));
    const auto convolveBlocks = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace + s.filterBytes, s.bytesPerWorker, worker);
      convolve(s, launch, filters, first, last, scratch);
    };
    machine_.forRanges(s.loops.outer.size() * s.blocks, s.workPerBlock, convolveBlocks);
  }

  void convolve(const DepthwiseSchedule& s, const Launch& launch, const float* filters,
                int64_t firstBlock, int64_t lastBlock, Scratch scratch) const {
    const SlidingWindow& window = s.loops.window;
    const int64_t positions = s.loops.positions.extent;
    const size_t count = launch.operands.size() - kFirstExtraOfConv;
    const Plane spare = rowMajorPlane(scratch.take<float>(blockRows_ * channels_), channels_);
    auto* taps = scratch.take<DepthwiseTap>(window.taps());
    DepthwiseRun run = {.x = reinterpret_cast<const float*>(launch.operands[0].data),
                        .positionStride = window.positionStride(),
                        .weights = filters,
                        .taps = taps};
    LoopNest::Planes planes;
    const std::span<const Plane> extras = std::span(planes).first(count);
    for (int64_t block = firstBlock; block < lastBlock; ++block) {
      const int64_t outer = block / s.blocks;
      const int64_t row = block % s.blocks * blockRows_;
      const Part part = {
          .row = row, .rows = std::min(blockRows_, positions - row), .columns = channels_};
      s.loops.outer.locate(outer, s.loops.positions, s.loops.channels, planes);
      const Plane& result = planes[count];
      const Plane sums = epilogue_.sumsFitIn(result) ? offset(result, kSumBytes, row, 0) : spare;
      SlidingWindow::Cursor cursor = window.cursorAt(outer * positions + row);
      for (int64_t done = 0; done < part.rows;) {
        const int64_t alike = std::min(window.positionsAlike(cursor), part.rows - done);
        run.tapCount = findTaps(window, cursor, taps);
        convolveRun(offset(sums, kSumBytes, done, 0), run, alike,
                    epilogue_.finishAt(extras, row + done, 0));
        window.advance(cursor, alike);
        done += alike;
      }
      epilogue_.complete(result, sums, extras, part, scratch);
    }
  }

  // Returns how many lie in the input.
  int64_t findTaps(const SlidingWindow& window, const SlidingWindow::Cursor& cursor,
                   DepthwiseTap* taps) const {
    const int64_t length = window.lineLength();
    const int64_t tapStride = window.tapStride();
    const int64_t weightsPerTap = together_ * channels_;
    int64_t count = 0;
    for (int64_t number = 0; number * length < window.taps(); ++number) {
      const SlidingWindow::Line line = window.line(cursor, number);
      for (int64_t tap = line.first; tap < line.last; ++tap, ++count) {
        taps[count] = {.input = line.offset + (tap - line.first) * tapStride,
                       .weights = (number * length + tap) * weightsPerTap};
      }
    }
    return count;
  }

  void convolveRun(const Plane& sums, DepthwiseRun run, int64_t positions,
                   const Finish& finish) const {
    const int64_t together = run.positionStride == channels_ ? together_ : 1;
    const auto convolveRows = machine_.isa.windows.convolveDepthwise;
    Block block = {.c = sums.data,
                   .cPitch = together * sums.row * kSumBytes,
                   .rows = positions / together,
                   .columns = together * channels_,
                   .finish = &finish};
    run.positionStride *= together;
    convolveRows(block, run);
    if (positions % together == 0) return;
    run.x += block.rows * run.positionStride;
    block.c += block.rows * block.cPitch;
    block.rows = 1;
    block.columns = positions % together * channels_;
    convolveRows(block, run);
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t channels_;
  int64_t together_;
  int64_t blockRows_;
  Epilogue epilogue_;
  Filters filters_;
};

}  // namespace

KernelPointer makeDepthwiseConv(const ops::Conv& op, const Request& request,
                                const std::optional<Weights>& weights) {
  return std::make_unique<DepthwiseConv>(op, request, weights);
}

}  // namespace mir::cpu
