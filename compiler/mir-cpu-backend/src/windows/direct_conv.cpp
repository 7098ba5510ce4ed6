// A convolution with few filters would spend much of its time on gathering patches. Here each
// pixel is copied at most once, into a padded box, where the windows are read as they overlap.

#include "gemm/choice.h"
#include "gemm/epilogue.h"
#include "loops/stacked_rows.h"
#include "windows/conv.h"
#include "windows/input_boxes.h"

namespace mir::cpu {
namespace {

using enum ElementType;

// Longer sums round more, and their filters leave no room in the cache.
constexpr int64_t kDeepestPass = 512;
constexpr int64_t kMostFilters = 128;

// [filter, depth], as they come.
Filters::Layout plainRows() {
  const auto bytes = [](const Filters::Matrix& filters) {
    return filters.count * filters.depth * kFloatBytes;
  };
  const auto arrange = [bytes](std::byte* to, const Filters::Matrix& filters) {
    std::copy_n(filters.elements.data, bytes(filters), to);
  };
  return {"plain filters", bytes, arrange};
}

struct DirectSchedule {
  StackedRows result;
  InputBoxes boxes;
  std::vector<int64_t> segmentStarts = {};
  double workPerBox = 0;
  size_t filterBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class DirectConv : public ScheduledKernel<DirectSchedule> {
 public:
  DirectConv(const ops::Conv& op, const Request& request, const std::optional<Weights>& weights,
             const Extents& shape)
      : machine_(request.machine),
        window_(op.window),
        groups_(op.groups),
        columns_(shape[0] / groups_),
        channels_(shape[1]),
        depth_(elementCount(shape) / shape[0]),
        tapsPerSegment_(groups_ == 1 && op.window.dilations.back() == 1 ? shape.back() : 1),
        segmentLength_(tapsPerSegment_ * channels_),
        usesDots_(areDotsFuller()),
        packer_(machine_.isa, plainMicrokernel(machine_), F32, F32),
        epilogue_(machine_.isa, op.epilogue, F32, 1, request.extras(kFirstExtraOfConv), 1),
        filters_(request, weights, usesDots_ ? plainRows() : panelsByGroup(packer_, groups_)) {}

  bool readsOperand(size_t index) const override { return index != 1 || !filters_.areConstant(); }

 private:
  // Whether vectors along the depth take fewer instructions than vectors along the filters.
  bool areDotsFuller() const {
    constexpr int64_t kCostOfLaneSum = 16;
    const int64_t lanes = machine_.isa.lanes;
    const int64_t vectors = depth_ / segmentLength_ * ceilDivide(segmentLength_, lanes);
    return columns_ * (vectors + kCostOfLaneSum) < depth_ * ceilDivide(columns_, lanes) * 3 / 4;
  }

  InputBoxes boxesFor(const Launch& launch, double work) const {
    constexpr int64_t kFewestRows = 24;
    constexpr int64_t kMostSums = 1 << 15;
    const int64_t filters = groups_ * columns_;
    const int64_t positions = launch.results[0].size() / filters;
    const int64_t share = ceilDivide(positions, machine_.tasksFor(work));
    int64_t rows =
        std::max(std::min(share, kMostSums / std::max<int64_t>(filters, 8)), kFewestRows);
    while (true) {
      InputBoxes boxes(window_, launch, groups_ * channels_, rows);
      if (rows <= kFewestRows || boxes.size() * kFloatBytes <= machine_.level2Bytes / 4)
        return boxes;
      rows = rows * 2 / 3;
    }
  }

  DirectSchedule schedule(const Launch& launch) const override {
    constexpr int64_t kDepthOfStore = 8;
    const double work =
        static_cast<double>(launch.results[0].size()) * static_cast<double>(depth_ + kDepthOfStore);
    DirectSchedule s = {
        .result = StackedRows(launch.operands.subspan(kFirstExtraOfConv), launch.results[0], 1),
        .boxes = boxesFor(launch, work)};
    const std::span<const int64_t> taps = s.boxes.tapStarts();
    for (size_t tap = 0; tap < taps.size(); tap += tapsPerSegment_)
      s.segmentStarts.push_back(taps[tap]);
    s.workPerBox = work / static_cast<double>(s.boxes.count());
    s.filterBytes = filters_.workspaceBytes(launch.operands[1]);
    s.bytesPerWorker = Scratch::bytesFor<float>(s.boxes.size()) + epilogue_.scratchBytes();
    s.workspaceBytes = s.filterBytes + machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const DirectSchedule& s, const Launch& launch) const override {
    const std::byte* filters = filters_.get(launch.operands[1], launch.workspace);
    const size_t count = launch.operands.size() - kFirstExtraOfConv;
    const auto convolveBoxes = [&](int64_t first, int64_t last, int worker) {
      Scratch scratch(launch.workspace + s.filterBytes, s.bytesPerWorker, worker);
      float* buffer = scratch.take<float>(s.boxes.size());
      for (int64_t index = first; index < last; ++index) {
        const InputBoxes::Box box = s.boxes[index];
        const float* x = s.boxes.read(box, buffer);
        const auto convolveRows = [&](const LoopNest::Planes& planes, int64_t done, int64_t rows) {
          const std::span<const Plane> extras = std::span(planes).first(count);
          const Windows windows = {.x = x,
                                   .rowStarts = s.boxes.rowStarts().data() + done,
                                   .segmentStarts = s.segmentStarts.data(),
                                   .segments = std::ssize(s.segmentStarts),
                                   .segmentLength = segmentLength_};
          for (int64_t group = 0; group < groups_; ++group)
            multiply(planes[count], extras, rows, windows, filters, group);
          epilogue_.complete(planes[count], planes[count], extras,
                             {.rows = rows, .columns = groups_ * columns_}, scratch);
        };
        s.result.forEachStretch(box.firstRow, box.rows, 0, convolveRows);
      }
    };
    machine_.forRanges(s.boxes.count(), s.workPerBox, convolveBoxes);
  }

  void multiply(const Plane& result, std::span<const Plane> extras, int64_t rows, Windows windows,
                const std::byte* filters, int64_t group) const {
    const Finish finish = epilogue_.finishAt(extras, 0, group * columns_);
    Block block = {.c = offset(result, kSumBytes, 0, group * columns_).data,
                   .cPitch = result.row * kSumBytes,
                   .rows = rows,
                   .columns = columns_,
                   .finish = &finish};
    windows.x += group * channels_;
    if (usesDots_) {
      block.bPitch = depth_ * kFloatBytes;
      block.b = filters + group * columns_ * block.bPitch;
      return machine_.isa.windows.multiplyByDots(block, windows);
    }

    const int64_t panelWidth = packer_.microkernel().panelWidth;
    block.b = filters + group * packer_.packedBytes(depth_, columns_);
    block.panelPitch = packer_.rightBytes(depth_, panelWidth);
    const int64_t segments = windows.segments;
    const int64_t perPass = evenPart(segments, std::max<int64_t>(kDeepestPass / segmentLength_, 1));
    for (int64_t done = 0; done < segments; done += perPass) {
      windows.segments = std::min(perPass, segments - done);
      block.accumulate = done > 0;
      block.finish = done + windows.segments == segments ? &finish : nullptr;
      machine_.isa.windows.multiply(block, windows);
      windows.segmentStarts += windows.segments;
      block.b += packer_.rightBytes(windows.segments * segmentLength_, panelWidth);
    }
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t groups_;
  // These three are of one group.
  int64_t columns_;
  int64_t channels_;
  int64_t depth_;
  int64_t tapsPerSegment_;
  int64_t segmentLength_;
  bool usesDots_;
  Packer packer_;
  Epilogue epilogue_;
  Filters filters_;
};

}  // namespace

bool suitsDirectConv(const ops::Conv& op, const Request& request) {
  if (request.element(0) != F32 || request.element(1) != F32 || request.resultElement() != F32 ||
      request.machine.roundsToBf16)
    return false;
  const Shape& filters = request.step.operands[1].type.shape;
  const auto isKnown = [](const Dim& extent) { return extent.constant().value_or(0) > 0; };
  if (!std::all_of(filters.begin(), filters.end(), isKnown)) return false;
  const Extents shape = evaluate(filters, {});
  const int64_t columns = shape[0] / op.groups;
  if (elementCount(std::span(shape).subspan(2)) == 1) {
    const bool staysInCache = elementCount(shape) * kFloatBytes <= request.machine.level1Bytes / 2;
    return staysInCache || columns < request.machine.isa.lanes;
  }

  // A box holds all that lies between its taps.
  constexpr int64_t kWidestStep = 32;
  for (size_t axis = 0; axis < op.window.strides.size(); ++axis) {
    const bool isLast = axis + 1 == op.window.strides.size();
    const int64_t taps = shape[axis + 2];
    if (taps > 1 && op.window.dilations[axis] > (isLast || shape.back() == 1 ? kWidestStep : 2))
      return false;
    if (op.window.strides[axis] > std::max<int64_t>(taps, 2)) return false;
  }
  return columns <= kMostFilters;
}

KernelPointer makeDirectConv(const ops::Conv& op, const Request& request,
                             const std::optional<Weights>& weights) {
  const Extents shape = evaluate(request.step.operands[1].type.shape, {});
  return std::make_unique<DirectConv>(op, request, weights, shape);
}

}  // namespace mir::cpu
