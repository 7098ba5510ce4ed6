// One filter for each channel. Vectors run along the channels, of a box that is widened to int16.

#include "integers/integer_conv.h"
#include "integers/integer_gemm.h"
#include "integers/packed_matrices.h"
#include "windows/input_boxes.h"

namespace mir::cpu {
namespace {

int64_t pitchOf(const BoundView& weights) { return roundUp(weights.shape[0], kDepthwiseColumns); }
int64_t tapsOf(const BoundView& weights) { return elementCount(filtersOf(weights).kernel); }

// [taps, channels], as unsigned bytes.
PackedMatrices::Packing tapsThenChannels() {
  const auto bytes = [](const BoundView& weights) { return tapsOf(weights) * pitchOf(weights); };
  const auto pack = [bytes](std::byte* to, const BoundView& weights, Scratch /*scratch*/) {
    const ByteWeights filters = filtersOf(weights);
    const uint8_t flip = flipOf(weights.element);
    std::fill_n(to, bytes(weights), std::byte{0});
    for (int64_t tap = 0; tap < tapsOf(weights); ++tap) {
      const uint8_t* from = filters.data + filters.offsetOfTap(tap);
      std::byte* line = to + tap * pitchOf(weights);
      for (int64_t channel = 0; channel < weights.shape[0]; ++channel)
        line[channel] = static_cast<std::byte>(from[channel * filters.columnStride] ^ flip);
    }
  };
  return {.name = [](const BoundView&) { return "depthwise bytes"; },
          .bytes = bytes,
          .scratchBytes = [](const BoundView&) { return 0; },
          .pack = pack};
}

struct IntegerDepthwiseSchedule {
  ResultMatrix result;
  InputBoxes boxes;
  double workPerBox = 0;
  size_t weightBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class IntegerDepthwiseConv : public ScheduledKernel<IntegerDepthwiseSchedule> {
 public:
  IntegerDepthwiseConv(const ops::IntegerConv& op, const Request& request)
      : machine_(request.machine),
        window_(op.window),
        channels_(op.groups),
        epilogue_(request, op.epilogue, 1),
        weights_(request, tapsThenChannels()) {}

  bool readsOperand(size_t index) const override { return index != 1 || !weights_.areConstant(); }

 private:
  using Schedule = IntegerDepthwiseSchedule;

  Schedule schedule(const Launch& launch) const override {
    // A box is held as bytes and as int16, and has some lines more than its positions.
    constexpr int64_t kBytesPerElement = 6;
    const ResultMatrix result(launch, 1);
    const int64_t taps = tapsOf(launch.operands[1]);
    const double work = kWorkOfFunction * workOfIntegerLayer(result.rows(), channels_, taps);
    const int64_t fitting = machine_.level2Bytes / kBytesPerElement / channels_ /
                            std::min<int64_t>(elementCount(window_.strides), 4);
    const int64_t share = ceilDivide(
        result.rows(), std::min<int64_t>(machine_.tasksFor(work), machine_.pool.threads()));
    Schedule s = {result, InputBoxes(window_, launch, channels_, std::min(fitting, share))};
    s.workPerBox = work / static_cast<double>(s.boxes.count());
    s.weightBytes = weights_.workspaceBytes(launch);
    s.bytesPerWorker = Scratch::bytesFor(s.boxes.size()) +
                       Scratch::bytesFor<int16_t>(s.boxes.size() + kDepthwiseColumns) +
                       Scratch::bytesFor(channels_ + kDepthwiseColumns) +
                       Scratch::bytesFor<int16_t>((taps + 1) * kDepthwiseColumns) +
                       Scratch::bytesFor<int32_t>(kSlabElements) + epilogue_.scratchBytes();
    s.workspaceBytes = s.weightBytes + machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const Schedule& s, const Launch& launch) const override {
    const auto* weights = reinterpret_cast<const uint8_t*>(weights_.get(launch));
    const auto convolveSome = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace + s.weightBytes, s.bytesPerWorker, worker);
      for (int64_t box = first; box < last; ++box) convolve(s, weights, s.boxes[box], scratch);
    };
    machine_.forRanges(s.boxes.count(), s.workPerBox, convolveSome);
  }

  // Less its zero point.
  const int16_t* readBox(const Schedule& s, const InputBoxes::Box& box, Scratch& scratch) const {
    int32_t zeroPoint = 0;
    s.result.readInputZeroPoints(&zeroPoint, box.firstRow, 1);
    const std::span<const uint8_t> bytes =
        s.boxes.read(machine_.isa, box, 0, static_cast<uint8_t>(zeroPoint),
                     scratch.take<uint8_t>(s.boxes.size()));
    auto* widened = scratch.take<int16_t>(s.boxes.size() + kDepthwiseColumns);
    machine_.isa.integers.widen(widened, bytes.data(), std::ssize(bytes), zeroPoint);
    return widened;
  }

  void convolve(const Schedule& s, const uint8_t* weights, const InputBoxes::Box& box,
                Scratch scratch) const {
    const int16_t* input = readBox(s, box, scratch);
    auto* weightZeros = scratch.take<uint8_t>(channels_ + kDepthwiseColumns);
    s.result.readWeightZeroPoints(weightZeros, 0, channels_);
    const int64_t taps = std::ssize(s.boxes.tapStarts());
    DepthwiseBlock block = {.tapStarts = s.boxes.tapStarts().data(),
                            .taps = taps,
                            .weightPitch = roundUp(channels_, kDepthwiseColumns),
                            .scratch = scratch.take<int16_t>((taps + 1) * kDepthwiseColumns),
                            .sums = scratch.take<int32_t>(kSlabElements),
                            .sumPitch = kSlabColumns};
    const int64_t height = evenPart(box.rows, kSlabRows, 4);
    for (int64_t row = 0; row < box.rows; row += height) {
      block.rowStarts = s.boxes.rowStarts().data() + row;
      block.rows = std::min(height, box.rows - row);
      for (int64_t column = 0; column < channels_; column += kSlabColumns) {
        block.input = input + column;
        block.weights = weights + column;
        block.weightZeros = weightZeros + column;
        block.columns = std::min(kSlabColumns, channels_ - column);
        machine_.isa.integers.convolveDepthwise(block);
        const IntegerFinish sums = {.sums = block.sums,
                                    .sumPitch = block.sumPitch,
                                    .rows = block.rows,
                                    .columns = block.columns};
        epilogue_.finish(sums, s.result, box.firstRow + row, column, scratch);
      }
    }
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t channels_;
  IntegerEpilogue epilogue_;
  PackedMatrices weights_;
};

}  // namespace

KernelPointer makeIntegerDepthwiseConv(const ops::IntegerConv& op, const Request& request) {
  return std::make_unique<IntegerDepthwiseConv>(op, request);
}

}  // namespace mir::cpu
