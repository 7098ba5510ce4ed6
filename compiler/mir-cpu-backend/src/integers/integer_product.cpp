#include <cstring>

#include "gemm/gemm.h"
#include "integers/choice.h"
#include "integers/integer_gemm.h"
#include "integers/packed_matrices.h"

namespace mir::cpu {
namespace {

// The left operand as one matrix, whose rows come in stretches that one stride walks.
class InputRows {
 public:
  explicit InputRows(const BoundView& a) : a_(a), outer_({}, a), depth_(outer_.along(a.rank - 1)) {
    outer_.pushAxes(0, a.rank - 1);
    rows_ = outer_.pop();
    // A microkernel reads whole words, and a row's bits in `clampToWindow` start with a byte.
    constexpr int64_t kMultiple = 8;
    isInPlace_ = a.element == ElementType::U8 && outer_.size() == 1 && depth_.strides[0] == 1 &&
                 depth_.extent % kMultiple == 0 &&
                 (rows_.extent == 1 || rows_.strides[0] == depth_.extent);
    pitch_ = isInPlace_ ? depth_.extent : paddedPitchInBytes(depth_.extent);
  }

  int64_t pitch() const { return pitch_; }

  // As unsigned bytes, where they lie or else in the buffer.
  const uint8_t* read(const InstructionSet& isa, int64_t first, int64_t count,
                      uint8_t* buffer) const {
    if (isInPlace_) return reinterpret_cast<const uint8_t*>(a_.data) + first * pitch_;
    LoopNest::Planes planes;
    for (int64_t i = 0; i < count; ++i) {
      outer_.locate((first + i) / rows_.extent, rows_, depth_, planes);
      const Plane row = offset(planes[0], 1, (first + i) % rows_.extent, 0);
      const auto* from = reinterpret_cast<const uint8_t*>(row.data);
      uint8_t* to = buffer + i * pitch_;
      if (row.column == 1 && depth_.extent > 0) {
        std::memcpy(to, from, depth_.extent);
      } else {
        for (int64_t k = 0; k < depth_.extent; ++k) to[k] = from[k * row.column];
      }
    }
    if (a_.element == ElementType::I8) isa.integers.flipSigns(buffer, buffer, count * pitch_);
    return buffer;
  }

 private:
  const BoundView& a_;
  LoopNest outer_;
  Loop depth_;
  Loop rows_;
  bool isInPlace_;
  int64_t pitch_;
};

struct IntegerProductSchedule {
  InputRows input;
  ResultMatrix result;
  PanelLayout layout;
  std::vector<int64_t> rowStarts = {};  // Of a whole block.
  int64_t blocks = 0;
  ColumnParts parts = {};
  double workPerTask = 0;
  size_t weightBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class IntegerProductKernel : public ScheduledKernel<IntegerProductSchedule> {
 public:
  IntegerProductKernel(const ops::IntegerProduct& op, const Request& request)
      : machine_(request.machine),
        microkernel_(
            integerMicrokernel(request, extentOfWeights(request, 1), extentOfWeights(request, 0))),
        epilogue_(request, op.epilogue, request.step.results[0].type.rank() - 1),
        weights_(request, packing()) {}

  bool readsOperand(size_t index) const override { return index != 1 || !weights_.areConstant(); }

 private:
  using Schedule = IntegerProductSchedule;

  PanelLayout layoutOf(const BoundView& b) const {
    return {microkernel_,
            {.columns = b.shape[1], .channels = b.shape[0], .taps = 1, .tapsPerSegment = 1}};
  }

  PackedMatrices::Packing packing() const {
    const auto pack = [this](std::byte* to, const BoundView& b, Scratch scratch) {
      const ByteWeights weights = {.data = reinterpret_cast<const uint8_t*>(b.data),
                                   .isSigned = isSigned(b.element),
                                   .columnStride = b.strides[1],
                                   .channelStride = b.strides[0]};
      layoutOf(b).pack(machine_.isa, to, weights, scratch);
    };
    return {
        .name = [this](const BoundView& b) { return layoutOf(b).name(); },
        .bytes = [this](const BoundView& b) { return layoutOf(b).bytes(); },
        .scratchBytes = [this](const BoundView& b) { return layoutOf(b).packingScratchBytes(); },
        .pack = pack};
  }

  bool dependsOnViewsAlone() const override { return true; }

  Schedule schedule(const Launch& launch) const override {
    Schedule s = {.input = InputRows(launch.operands[0]),
                  .result = ResultMatrix(launch, launch.results[0].rank - 1),
                  .layout = layoutOf(launch.operands[1])};
    const int64_t rows = s.result.rows();
    const double work = workOfIntegerLayer(rows, s.layout.columns(), s.layout.depth());
    const int64_t height = evenPart(rows, rowsPerBlock(machine_, rows, s.layout.depth(), work));
    for (int64_t row = 0; row < height; ++row) s.rowStarts.push_back(row * s.input.pitch());
    s.blocks = ceilDivide(rows, height);
    s.parts = ColumnParts(machine_, s.blocks, s.layout.columns(), work);
    s.workPerTask = work / static_cast<double>(s.blocks * s.parts.size());

    const int64_t inputBytes = height * s.input.pitch();
    s.weightBytes = weights_.workspaceBytes(launch);
    s.bytesPerWorker =
        Scratch::bytesFor<int32_t>(height) + Scratch::bytesFor(inputBytes + kInputSlack) +
        IntegerGemm(machine_.isa, s.layout, epilogue_).scratchBytes(height, inputBytes);
    s.workspaceBytes = s.weightBytes + machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const Schedule& s, const Launch& launch) const override {
    const std::byte* packed = weights_.get(launch);
    const auto multiplySome = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace + s.weightBytes, s.bytesPerWorker, worker);
      for (int64_t task = first; task < last; ++task) multiply(s, packed, task, scratch);
    };
    machine_.forRanges(s.blocks * s.parts.size(), s.workPerTask, multiplySome);
  }

  void multiply(const Schedule& s, const std::byte* packed, int64_t task, Scratch scratch) const {
    const int64_t height = std::ssize(s.rowStarts);
    const int64_t part = task / s.blocks;
    const int64_t firstRow = task % s.blocks * height;
    const int64_t count = std::min(height, s.result.rows() - firstRow);
    auto* zeroPoints = scratch.take<int32_t>(height);
    s.result.readInputZeroPoints(zeroPoints, firstRow, count);
    auto* buffer = scratch.take<uint8_t>(height * s.input.pitch() + kInputSlack);
    const ByteRows rows = {.data = s.input.read(machine_.isa, firstRow, count, buffer),
                           .bytes = count * s.input.pitch(),
                           .rowStarts = std::span(s.rowStarts).first(count),
                           .segmentStarts = std::span(s.rowStarts).first(1),
                           .zeroPoints = zeroPoints};
    const IntegerTask some = {.result = s.result,
                              .firstRow = firstRow,
                              .firstColumnOfMatrix = 0,
                              .column = s.parts.startOf(part),
                              .columns = s.parts.widthOf(part)};
    IntegerGemm(machine_.isa, s.layout, epilogue_).run(rows, packed, some, scratch);
  }

  const Machine& machine_;
  const Microkernel& microkernel_;
  IntegerEpilogue epilogue_;
  PackedMatrices weights_;
};

KernelPointer makeIntegerProduct(const ops::IntegerProduct& op, const Request& request) {
  return std::make_unique<IntegerProductKernel>(op, request);
}

}  // namespace

std::vector<KernelRow> integerProductKernels() { return {kernelFor(makeIntegerProduct)}; }

}  // namespace mir::cpu
