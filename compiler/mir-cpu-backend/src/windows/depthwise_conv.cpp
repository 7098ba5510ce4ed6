// One filter for each channel. Vectors run along the channels.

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

// [taps, channels].
Filters::Layout tapsThenChannels(const InstructionSet& isa) {
  const auto bytes = [](const Filters::Matrix& filters) {
    return filters.count * filters.depth * kFloatBytes;
  };
  const Conversion copy(isa, ElementType::F32, ElementType::F32);
  const auto arrange = [copy](std::byte* to, const Filters::Matrix& filters) {
    copy(rowMajorPlane(to, filters.count), transposed(filters.elements), filters.depth,
         filters.count);
  };
  return {"depthwise", bytes, arrange};
}

// Points at each tap's channels in the input, or at `zeros` for a tap in the padding.
void findTaps(const SlidingWindow& window, const SlidingWindow::Cursor& cursor, const float* x,
              const float* zeros, const float** taps) {
  const int64_t length = window.lineLength();
  for (int64_t number = 0; number * length < window.taps(); ++number) {
    const SlidingWindow::Line line = window.line(cursor, number);
    for (int64_t tap = 0; tap < length; ++tap) {
      const bool isInside = tap >= line.first && tap < line.last;
      taps[number * length + tap] =
          isInside ? x + line.offset + (tap - line.first) * window.tapStride() : zeros;
    }
  }
}

class DepthwiseConv : public ScheduledKernel<DepthwiseSchedule> {
 public:
  DepthwiseConv(const ops::Conv& op, const Request& request, const std::optional<Weights>& weights)
      : machine_(request.machine),
        window_(op.window),
        channels_(op.groups),
        blockRows_(std::max<int64_t>(kBlockElements / channels_, 1)),
        epilogue_(machine_.isa, op.epilogue, ElementType::F32, 1, request.extras(kFirstExtraOfConv),
                  std::nullopt),
        filters_(request, weights, tapsThenChannels(machine_.isa)) {}

  bool readsOperand(size_t index) const override { return index != 1 || !filters_.areConstant(); }

 private:
  // The sums that wait for the epilogue, in the first-level cache.
  static constexpr int64_t kBlockElements = 4096;

  DepthwiseSchedule schedule(const Launch& launch) const override {
    DepthwiseSchedule s = {.loops = ConvLoops(window_, launch)};
    const int64_t positions = s.loops.positions.extent;
    const int64_t taps = s.loops.window.taps();
    s.blocks = ceilDivide(positions, blockRows_);
    s.workPerBlock =
        kWorkOfFunction * static_cast<double>(std::min(blockRows_, positions) * channels_ * taps);
    s.filterBytes = filters_.workspaceBytes(launch.operands[1]);
    s.bytesPerWorker = Scratch::bytesFor<float>(channels_) +
                       Scratch::bytesFor<float>(blockRows_ * channels_) +
                       Scratch::bytesFor<const float*>(taps) + epilogue_.scratchBytes();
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
    const auto* x = reinterpret_cast<const float*>(launch.operands[0].data);
    const size_t extras = launch.operands.size() - kFirstExtraOfConv;
    float* zeros = scratch.take<float>(channels_);
    float* sums = scratch.take<float>(blockRows_ * channels_);
    const float** taps = scratch.take<const float*>(window.taps());
    std::fill_n(zeros, channels_, 0.0F);
    LoopNest::Planes planes;
    for (int64_t block = firstBlock; block < lastBlock; ++block) {
      const int64_t outer = block / s.blocks;
      const int64_t row = block % s.blocks * blockRows_;
      const Part part = {
          .row = row, .rows = std::min(blockRows_, positions - row), .columns = channels_};
      SlidingWindow::Cursor cursor = window.cursorAt(outer * positions + row);
      for (int64_t i = 0; i < part.rows; ++i) {
        findTaps(window, cursor, x, zeros, taps);
        machine_.isa.weightedSum(sums + i * channels_, taps, filters, window.taps(), channels_);
        window.advance(cursor);
      }
      s.loops.outer.locate(outer, s.loops.positions, s.loops.channels, planes);
      epilogue_.complete(planes[extras], rowMajorPlane(sums, channels_),
                         std::span(planes).first(extras), part, scratch);
    }
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t channels_;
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
