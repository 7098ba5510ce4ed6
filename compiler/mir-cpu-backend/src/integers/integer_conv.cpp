// With the channels last, each line of a window is one stretch of the input, and a segment of the
// product's depth.

#include "integers/integer_conv.h"

#include "integers/choice.h"
#include "integers/integer_gemm.h"
#include "integers/packed_matrices.h"
#include "mir/support/format.h"
#include "windows/input_boxes.h"
#include "windows/sliding_window.h"

namespace mir::cpu {
namespace {

struct IntegerConvSchedule {
  ResultMatrix result;
  PanelLayout layout;  // Of one group.
  InputBoxes boxes;
  std::vector<int64_t> segmentStarts = {};
  ColumnParts parts = {};
  double workPerTask = 0;
  size_t weightBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class IntegerConvKernel : public ScheduledKernel<IntegerConvSchedule> {
 public:
  IntegerConvKernel(const ops::IntegerConv& op, const Request& request)
      : machine_(request.machine),
        window_(op.window),
        groups_(op.groups),
        microkernel_(integerMicrokernel(request,
                                        extentOfWeights(request, 0) / static_cast<double>(groups_),
                                        extentOfWeights(request, 1))),
        epilogue_(request, op.epilogue, 1),
        weights_(request, packing()) {}

  bool readsOperand(size_t index) const override { return index != 1 || !weights_.areConstant(); }

 private:
  using Schedule = IntegerConvSchedule;

  PanelLayout layoutOf(const BoundView& weights) const {
    const std::span<const int64_t> kernel = filtersOf(weights).kernel;
    return {microkernel_,
            {.columns = weights.shape[0] / groups_,
             .channels = weights.shape[1],
             .taps = elementCount(kernel),
             .tapsPerSegment = window_.dilations.back() == 1 ? kernel.back() : 1}};
  }

  PackedMatrices::Packing packing() const {
    const auto pack = [this](std::byte* to, const BoundView& weights, Scratch scratch) {
      const PanelLayout layout = layoutOf(weights);
      ByteWeights filters = filtersOf(weights);
      for (int64_t group = 0; group < groups_; ++group) {
        layout.pack(machine_.isa, to + group * layout.bytes(), filters, scratch);
        filters.data += layout.columns() * filters.columnStride;
      }
    };
    const auto name = [this](const BoundView& weights) {
      return fmt::format("{} groups of {}", groups_, layoutOf(weights).name());
    };
    return {
        .name = name,
        .bytes = [this](const BoundView& weights) { return groups_ * layoutOf(weights).bytes(); },
        .scratchBytes =
            [this](const BoundView& weights) { return layoutOf(weights).packingScratchBytes(); },
        .pack = pack};
  }

  Schedule schedule(const Launch& launch) const override {
    const ResultMatrix result(launch, 1);
    const PanelLayout layout = layoutOf(launch.operands[1]);
    const double work = workOfIntegerLayer(result.rows(), result.columns(), layout.depth());
    const int64_t mostRows = rowsPerBlock(machine_, result.rows(), layout.depth(), work);
    Schedule s = {result, layout,
                  InputBoxes(window_, launch, launch.operands[1].shape[1], mostRows)};
    const std::span<const int64_t> taps = s.boxes.tapStarts();
    for (size_t tap = 0; tap < taps.size(); tap += taps.size() / layout.segments())
      s.segmentStarts.push_back(taps[tap]);
    const int64_t blocks = s.boxes.count() * groups_;
    s.parts = ColumnParts(machine_, blocks, layout.columns(), work);
    s.workPerTask = work / static_cast<double>(blocks * s.parts.size());

    const int64_t rows = std::ssize(s.boxes.rowStarts());
    s.weightBytes = weights_.workspaceBytes(launch);
    s.bytesPerWorker =
        Scratch::bytesFor<int32_t>(rows) + Scratch::bytesFor(s.boxes.size() + kInputSlack) +
        IntegerGemm(machine_.isa, layout, epilogue_).scratchBytes(rows, s.boxes.size());
    s.workspaceBytes = s.weightBytes + machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const Schedule& s, const Launch& launch) const override {
    const std::byte* packed = weights_.get(launch);
    const auto convolveSome = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace + s.weightBytes, s.bytesPerWorker, worker);
      for (int64_t task = first; task < last; ++task) convolve(s, launch, packed, task, scratch);
    };
    machine_.forRanges(s.parts.size() * s.boxes.count() * groups_, s.workPerTask, convolveSome);
  }

  void convolve(const Schedule& s, const Launch& launch, const std::byte* packed, int64_t task,
                Scratch scratch) const {
    const int64_t group = task % groups_;
    const InputBoxes::Box box = s.boxes[task / groups_ % s.boxes.count()];
    const int64_t part = task / groups_ / s.boxes.count();
    auto* zeroPoints = scratch.take<int32_t>(box.rows);
    s.result.readInputZeroPoints(zeroPoints, box.firstRow, box.rows);
    const std::span<const uint8_t> input = s.boxes.read(
        machine_.isa, box, group * launch.operands[1].shape[1], static_cast<uint8_t>(zeroPoints[0]),
        scratch.take<uint8_t>(s.boxes.size() + kInputSlack));
    const ByteRows rows = {.data = input.data(),
                           .bytes = std::ssize(input),
                           .rowStarts = s.boxes.rowStarts().first(box.rows),
                           .segmentStarts = s.segmentStarts,
                           .zeroPoints = zeroPoints};
    const IntegerTask some = {.result = s.result,
                              .firstRow = box.firstRow,
                              .firstColumnOfMatrix = group * s.layout.columns(),
                              .column = s.parts.startOf(part),
                              .columns = s.parts.widthOf(part)};
    IntegerGemm(machine_.isa, s.layout, epilogue_)
        .run(rows, packed + group * s.layout.bytes(), some, scratch);
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t groups_;
  const Microkernel& microkernel_;
  IntegerEpilogue epilogue_;
  PackedMatrices weights_;
};

KernelPointer makeIntegerConv(const ops::IntegerConv& op, const Request& request) {
  const Shape& filters = request.step.operands[1].type.shape;
  if (op.groups > 1 && filters[0] == op.groups && filters[1] == 1)
    return makeIntegerDepthwiseConv(op, request);
  return std::make_unique<IntegerConvKernel>(op, request);
}

}  // namespace

ByteWeights filtersOf(const BoundView& weights) {
  const size_t spatialAxes = weights.rank - 2;
  return {.data = reinterpret_cast<const uint8_t*>(weights.data),
          .isSigned = isSigned(weights.element),
          .columnStride = weights.strides[0],
          .channelStride = weights.strides[1],
          .kernel = std::span(weights.shape).subspan(2, spatialAxes),
          .kernelStrides = std::span(weights.strides).subspan(2, spatialAxes)};
}

std::vector<KernelRow> integerConvKernels() {
  return {kernelFor(makeIntegerConv,
                    {.orderOfOperand = denseChannelsLast, .writesChannelsLast = true})};
}

}  // namespace mir::cpu
