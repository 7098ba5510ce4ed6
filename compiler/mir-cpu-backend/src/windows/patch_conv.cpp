// With the channels last, a convolution is a product of [positions, taps * channels] patches and
// the weights. Patches are gathered one cache-sized block at a time, or not at all if pointwise.

#include "gemm/choice.h"
#include "gemm/gemm.h"
#include "windows/conv.h"

namespace mir::cpu {
namespace {

// One group's channels of the input.
struct GroupInput {
  const std::byte* start;
  int64_t elementWidth;
  int64_t channels;
};

// They are gathered as float32.
class Patches final : public PatchSource {
 public:
  Patches(const SlidingWindow& window, const Conversion& load, const GroupInput& input,
          int64_t firstPosition)
      : window_(window), load_(load), input_(input), firstPosition_(firstPosition) {}

  void read(const Plane& to, int64_t row, int64_t rows, int64_t k, int64_t depth) const override {
    if (depth == 0) return;
    SlidingWindow::Cursor cursor = window_.cursorAt(firstPosition_ + row);
    // Neighbouring positions that meet the padding alike are gathered together.
    for (int64_t done = 0; done < rows;) {
      const int64_t alike = std::min(window_.positionsAlike(cursor), rows - done);
      const Piece piece = {.elements = floatsOf(to) + done * to.row,
                           .pitch = to.row,
                           .rows = alike,
                           .first = k,
                           .last = k + depth};
      gather(piece, cursor);
      window_.advance(cursor, alike);
      done += alike;
    }
  }

 private:
  // Elements `first` up to `last` of the patches of some neighbouring positions.
  struct Piece {
    float* elements;
    int64_t pitch;
    int64_t rows;
    int64_t first;
    int64_t last;
  };

  void gather(const Piece& piece, const SlidingWindow::Cursor& cursor) const {
    const int64_t channels = input_.channels;
    const int64_t lineSize = window_.lineLength() * channels;
    // Usually a line's taps are neighbours in memory, and are one copy.
    const bool isContiguous = window_.tapStride() == channels;
    for (int64_t number = piece.first / lineSize; number * lineSize < piece.last; ++number) {
      const SlidingWindow::Line line = window_.line(cursor, number);
      const auto startOf = [&](int64_t tap) { return number * lineSize + tap * channels; };
      const int64_t run = isContiguous ? line.last - line.first : 1;
      fill(piece, startOf(0), startOf(line.first), nullptr);
      for (int64_t tap = line.first; tap < line.last; tap += run) {
        const int64_t source = line.offset + (tap - line.first) * window_.tapStride();
        fill(piece, startOf(tap), startOf(tap + run), input_.start + source * input_.elementWidth);
      }
      fill(piece, startOf(std::max(line.first, line.last)), startOf(window_.lineLength()), nullptr);
    }
  }

  // Fills elements [first, last) of each patch, as far as the piece has them. Null gives zeros.
  void fill(const Piece& piece, int64_t first, int64_t last, const std::byte* from) const {
    const int64_t begin = std::max(first, piece.first);
    const int64_t count = std::min(last, piece.last) - begin;
    if (count <= 0) return;
    float* to = piece.elements + (begin - piece.first);
    if (from == nullptr) {
      for (int64_t row = 0; row < piece.rows; ++row)
        std::fill_n(to + row * piece.pitch, count, 0.0F);
      return;
    }
    from += (begin - first) * input_.elementWidth;
    load_(rowMajorPlane(to, piece.pitch), rowMajorPlane(from, window_.positionStride()), piece.rows,
          count);
  }

  const SlidingWindow& window_;
  const Conversion& load_;
  GroupInput input_;
  int64_t firstPosition_;
};

struct PatchSchedule {
  ConvLoops loops;
  /// Of one group.
  Product sizes = {};
  bool gathers = false;
  int64_t pixelPitch = 0;
  Partition parts = {};
  double workPerPart = 0;
  size_t filterBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class PatchConv : public ScheduledKernel<PatchSchedule> {
 public:
  PatchConv(const ops::Conv& op, const Request& request, const std::optional<Weights>& weights)
      : machine_(request.machine),
        window_(op.window),
        groups_(op.groups),
        type_(request.element(0)),
        load_(machine_.isa, type_, ElementType::F32),
        // Both the patches and the filters pass through float32.
        gemm_(machine_,
              microkernelForFloats(machine_, type_, request.element(1), weights.has_value()),
              ElementType::F32, ElementType::F32,
              Epilogue(machine_.isa, op.epilogue, request.declaredElement(), 1,
                       request.extras(kFirstExtraOfConv), 1)),
        filters_(request, weights, panelsByGroup(gemm_.packer(), groups_)) {}

  bool readsOperand(size_t index) const override { return index != 1 || !filters_.areConstant(); }

 private:
  PatchSchedule schedule(const Launch& launch) const override {
    PatchSchedule s = {.loops = ConvLoops(window_, launch)};
    s.sizes.rows = s.loops.positions.extent;
    s.sizes.columns = s.loops.channels.extent / groups_;
    s.sizes.depth = Filters::depthOf(launch.operands[1]);
    s.sizes.packed.isCold = true;
    const std::optional<int64_t> pitch = s.loops.window.pointwisePitch(launch.operands[0].shape[1]);
    s.gathers = !pitch || type_ != ElementType::F32;
    s.pixelPitch = pitch.value_or(0);

    // Gathering an element and storing a sum each count as this many multiply-adds.
    constexpr int64_t kWorkOfMove = 8;
    const int64_t workPerRow = (s.sizes.columns + kWorkOfMove) * (s.sizes.depth + kWorkOfMove);
    const double work = static_cast<double>(s.sizes.rows) * static_cast<double>(workPerRow);
    s.parts = Partition(machine_, gemm_.microkernel(),
                        {.rows = s.sizes.rows,
                         .columns = s.sizes.columns,
                         .parts = machine_.tasksForEach(s.loops.outer.size() * groups_, work),
                         .copiesLeft = s.gathers || gemm_.packer().convertsLeft()});
    s.workPerPart = work / static_cast<double>(s.parts.size());

    s.filterBytes = filters_.workspaceBytes(launch.operands[1]);
    s.bytesPerWorker =
        gemm_.scratchBytes(s.sizes.rows, s.sizes.columns, s.sizes.depth, /*isPacked=*/true);
    s.workspaceBytes = s.filterBytes + machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const PatchSchedule& s, const Launch& launch) const override {
    const std::byte* filters = filters_.get(launch.operands[1], launch.workspace);
    const auto convolve = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace + s.filterBytes, s.bytesPerWorker, worker);
      for (int64_t task = first; task < last; ++task) multiply(s, launch, filters, task, scratch);
    };
    machine_.forRanges(s.loops.outer.size() * groups_ * s.parts.size(), s.workPerPart, convolve);
  }

  // One part of one group's product.
  void multiply(const PatchSchedule& s, const Launch& launch, const std::byte* filters,
                int64_t task, Scratch scratch) const {
    const int64_t group = task / s.parts.size() % groups_;
    const int64_t outer = task / s.parts.size() / groups_;
    LoopNest::Planes planes;
    s.loops.outer.locate(outer, s.loops.positions, s.loops.channels, planes);
    s.loops.outer.shift(planes, 0, group * s.sizes.columns);

    const BoundView& x = launch.operands[0];
    const int64_t width = widthOf(type_);
    const int64_t channels = x.shape[1] / groups_;
    const GroupInput input = {
        .start = x.data + group * channels * width, .elementWidth = width, .channels = channels};
    const int64_t firstPosition = outer * s.sizes.rows;
    const Patches patches(s.loops.window, load_, input, firstPosition);

    Product product = s.sizes;
    if (s.gathers) {
      product.patches = &patches;
    } else {
      product.a = offset(rowMajorPlane(input.start, s.pixelPitch), width, firstPosition, 0);
    }
    product.packed.panels =
        filters + group * gemm_.packer().packedBytes(product.depth, product.columns);
    const size_t extras = launch.operands.size() - kFirstExtraOfConv;
    product.extras = std::span(planes).first(extras);
    product.result = planes[extras];
    gemm_.run(product, s.parts[task % s.parts.size()], scratch);
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t groups_;
  ElementType type_;
  Conversion load_;
  Gemm gemm_;
  Filters filters_;
};

}  // namespace

KernelPointer makePatchConv(const ops::Conv& op, const Request& request,
                            const std::optional<Weights>& weights) {
  return std::make_unique<PatchConv>(op, request, weights);
}

}  // namespace mir::cpu
