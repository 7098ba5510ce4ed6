// Groups of one channel, or of very few. Vectors run along the channels, and on along the width if
// those are few. Taps that fall in the padding are left out.

#include <numeric>

#include "gemm/epilogue.h"
#include "mir/support/format.h"
#include "windows/conv.h"

namespace mir::cpu {
namespace {

struct DepthwiseSchedule {
  ConvLoops loops;
  int64_t blockRows = 0;
  int64_t blocks = 0;  // Of each run of positions.
  SlideFunction slide = nullptr;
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

// [vectors, taps, lanes], of the channels repeated `copies` times.
Filters::Layout tapsByVector(int64_t lanes, int64_t copies) {
  const auto bytes = [=](const Filters::Matrix& filters) {
    return roundUp(copies * filters.count, lanes) * filters.depth * kFloatBytes;
  };
  const auto arrange = [=](std::byte* to, const Filters::Matrix& filters) {
    for (int64_t column = 0; column < roundUp(copies * filters.count, lanes); ++column) {
      const float* filter =
          floatsOf(filters.elements) + column % filters.count * filters.elements.row;
      float* first =
          reinterpret_cast<float*>(to) + column / lanes * lanes * filters.depth + column % lanes;
      for (int64_t tap = 0; tap < filters.depth; ++tap) first[tap * lanes] = filter[tap];
    }
  };
  return {fmt::format("depthwise by {}, {} copies", lanes, copies), bytes, arrange};
}

class DepthwiseConv : public ScheduledKernel<DepthwiseSchedule> {
 public:
  DepthwiseConv(const ops::Conv& op, const Request& request, const std::optional<Weights>& weights)
      : machine_(request.machine),
        window_(op.window),
        groupSize_(request.step.operands[1].type.shape[1].constant().value()),
        channels_(op.groups * groupSize_),
        together_(groupSize_ == 1 ? pixelsTogether(machine_.isa, op) : 1),
        epilogue_(machine_.isa, op.epilogue, ElementType::F32, 1, request.extras(kFirstExtraOfConv),
                  together_ == 1 ? std::optional(1) : std::nullopt),
        filters_(request, weights, tapsByVector(machine_.isa.lanes, together_)) {}

  bool readsOperand(size_t index) const override { return index != 1 || !filters_.areConstant(); }

 private:
  // The sums that wait in cache for the epilogue.
  static constexpr int64_t kBlockElements = 8192;
  static constexpr int64_t kFewestRows = 16;

  DepthwiseSchedule schedule(const Launch& launch) const override {
    DepthwiseSchedule s = {.loops = ConvLoops(window_, launch)};
    const int64_t positions = s.loops.positions.extent;
    const int64_t taps = s.loops.window.taps();
    // Whole lines, or else whole tiles.
    const int64_t line = s.loops.window.axes().back().output;
    const int64_t wanted = std::max(kBlockElements / channels_, kFewestRows);
    s.blockRows = line <= 2 * wanted ? ceilDivide(wanted, line) * line : roundUp(wanted, 8);
    s.blocks = ceilDivide(positions, s.blockRows);
    const auto sums = static_cast<double>(std::min(s.blockRows, positions) * channels_);
    s.workPerBlock = sums * (2 * static_cast<double>(taps * groupSize_) + 2 * kWorkOfFunction);
    const SlidingWindow::Axis& width = s.loops.window.axes().back();
    if (groupSize_ == 1 && together_ == 1 && (width.stride == 1 || width.dilation == 1))
      s.slide = machine_.isa.windows.slideFunction(width.kernel, width.stride);
    s.filterBytes = filters_.workspaceBytes(launch.operands[1]);
    s.bytesPerWorker = Scratch::bytesFor<float>(s.blockRows * channels_) +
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
    const Plane spare = rowMajorPlane(scratch.take<float>(s.blockRows * channels_), channels_);
    auto* taps = scratch.take<DepthwiseTap>(window.taps());
    DepthwiseRun run = {.x = reinterpret_cast<const float*>(launch.operands[0].data),
                        .positionStride = window.positionStride(),
                        .weights = filters,
                        .depth = window.taps() * groupSize_,
                        .taps = taps,
                        .groupSize = groupSize_};
    LoopNest::Planes planes;
    const std::span<const Plane> extras = std::span(planes).first(count);
    for (int64_t block = firstBlock; block < lastBlock; ++block) {
      const int64_t outer = block / s.blocks;
      const int64_t row = block % s.blocks * s.blockRows;
      const Part part = {
          .row = row, .rows = std::min(s.blockRows, positions - row), .columns = channels_};
      s.loops.outer.locate(outer, s.loops.positions, s.loops.channels, planes);
      const Plane& result = planes[count];
      const Plane sums = epilogue_.sumsFitIn(result) ? offset(result, kSumBytes, row, 0) : spare;
      SlidingWindow::Cursor cursor = window.cursorAt(outer * positions + row);
      for (int64_t done = 0; done < part.rows;) {
        const Plane out = offset(sums, kSumBytes, done, 0);
        const Finish finish = epilogue_.finishAt(extras, row + done, 0);
        const int64_t taken =
            s.slide != nullptr
                ? slideLine(s, cursor, part.rows - done, out, run, finish, taps)
                : convolveAlike(window, cursor, part.rows - done, out, run, finish, taps);
        window.advance(cursor, taken);
        done += taken;
      }
      epilogue_.complete(result, sums, extras, part, scratch);
    }
  }

  // Returns how many lie in the input.
  int64_t findTaps(const SlidingWindow& window, const SlidingWindow::Cursor& cursor,
                   DepthwiseTap* taps) const {
    const int64_t length = window.lineLength();
    const int64_t tapStride = window.tapStride();
    int64_t count = 0;
    for (int64_t number = 0; number * length < window.taps(); ++number) {
      const SlidingWindow::Line line = window.line(cursor, number);
      for (int64_t tap = line.first; tap < line.last; ++tap, ++count) {
        taps[count] = {.input = line.offset + (tap - line.first) * tapStride,
                       .weights = (number * length + tap) * groupSize_ * machine_.isa.lanes};
      }
    }
    return count;
  }

  // Each of these two does at most so many positions from the cursor on, and returns how many.

  int64_t slideLine(const DepthwiseSchedule& s, const SlidingWindow::Cursor& cursor, int64_t most,
                    const Plane& sums, const DepthwiseRun& run, const Finish& finish,
                    DepthwiseTap* lines) const {
    const SlidingWindow& window = s.loops.window;
    const SlidingWindow::Axis& width = window.axes().back();
    const int64_t index = cursor.index[window.axes().size() - 1];
    const int64_t positions = std::min(most, width.output - index);
    constexpr int64_t kPixelsAhead = 24;
    SlidingLines along = {.x = run.x,
                          .pixelStride = window.tapStride(),
                          .weights = run.weights,
                          .depth = run.depth,
                          .lines = lines,
                          .aheadBytes = kPixelsAhead * width.inputStride * kFloatBytes};
    for (int64_t number = 0; number * width.kernel < window.taps(); ++number) {
      if (const std::optional<int64_t> start = window.startOfLine(cursor, number))
        lines[along.lineCount++] = {.input = *start,
                                    .weights = number * width.kernel * machine_.isa.lanes};
    }

    // Windows that lie a dilation apart share their pixels as neighbours otherwise do.
    const int64_t step = width.dilation;
    for (int64_t phase = 0; phase < std::min(step, positions); ++phase) {
      const int64_t start = width.startOf(index + phase);
      along.start = start * width.inputStride;
      along.firstInside = ceilDivide(std::max<int64_t>(-start, 0), step);
      along.endInside = ceilDivide(std::max<int64_t>(width.input - start, 0), step);
      Finish spread = finish;
      for (size_t i = 0; i < std::size(finish.addends) && finish.addends[i] != nullptr; ++i) {
        spread.addends[i] += phase * finish.addendRows[i];
        spread.addendRows[i] *= step;
      }
      s.slide({.c = offset(sums, kSumBytes, phase, 0).data,
               .cPitch = step * sums.row * kSumBytes,
               .rows = ceilDivide(positions - phase, step),
               .columns = channels_,
               .finish = &spread},
              along);
    }
    return positions;
  }

  int64_t convolveAlike(const SlidingWindow& window, const SlidingWindow::Cursor& cursor,
                        int64_t most, const Plane& sums, DepthwiseRun run, const Finish& finish,
                        DepthwiseTap* taps) const {
    const int64_t positions = std::min(window.positionsAlike(cursor), most);
    run.tapCount = findTaps(window, cursor, taps);
    const int64_t together = run.positionStride == channels_ ? together_ : 1;
    const auto convolveRows = machine_.isa.windows.convolveDepthwise;
    Block block = {.c = sums.data,
                   .cPitch = together * sums.row * kSumBytes,
                   .rows = positions / together,
                   .columns = together * channels_,
                   .finish = &finish};
    run.positionStride *= together;
    convolveRows(block, run);
    if (positions % together == 0) return positions;
    run.x += block.rows * run.positionStride;
    block.c += block.rows * block.cPitch;
    block.rows = 1;
    block.columns = positions % together * channels_;
    convolveRows(block, run);
    return positions;
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t groupSize_;
  int64_t channels_;
  int64_t together_;
  Epilogue epilogue_;
  Filters filters_;
};

}  // namespace

KernelPointer makeDepthwiseConv(const ops::Conv& op, const Request& request,
                                const std::optional<Weights>& weights) {
  return std::make_unique<DepthwiseConv>(op, request, weights);
}

}  // namespace mir::cpu
