// A window is pooled in two stages: its lines into one, and then along that line. Vectors run along
// the channels or along the width, whichever is contiguous.

#include "elementwise/conversion.h"
#include "elementwise/functions.h"
#include "kernels.h"
#include "loops/plane.h"
#include "mir/ir/functions.h"
#include "mir/ir/quantization.h"
#include "windows/band_pool.h"

namespace mir::cpu {
namespace {

using ops::Pooling;
using Axis = SlidingWindow::Axis;

// The pixels of a line, and the channels, that are pooled at once.
constexpr int64_t kTileElements = 4096;
constexpr int64_t kMostPixels = 1024;

struct PoolSchedule {
  SlidingWindow window;
  /// If this is set, it does the work, and the rest is unused.
  std::optional<BandPool> bands;
  /// Whether vectors run along the width.
  bool isPlanar = false;
  int64_t positionsPerTile = 0;
  int64_t channelsPerTile = 0;
  int64_t tilesAcross = 0;
  int64_t tilesDeep = 0;
  int64_t bufferBytes = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

// Part of one line of the result. Its planes are [pixel, channel].
struct Tile {
  SlidingWindow::Cursor cursor;
  int64_t positions;
  int64_t firstChannel;
  int64_t channels;
};

class PoolKernel : public ScheduledKernel<PoolSchedule> {
 public:
  PoolKernel(const Machine& machine, const ops::Pool& op, ElementType type, ElementType result)
      : machine_(machine),
        op_(op),
        function_(op.kind == Pooling::Max ? Function::Max : Function::Add),
        type_(type),
        result_(result),
        lane_(op.kind == Pooling::Max && isByte(type) ? type : *laneOf(type)),
        laneWidth_(widthOf(lane_)),
        load_(machine.isa, type, lane_),
        copy_(machine.isa, lane_, lane_),
        store_(machine.isa, lane_, result),
        combine_(isByte(lane_) ? machine.isa.byteFunction(function_, isSigned(lane_))
                               : findFunction(machine.isa, function_, lane_)),
        divide_(findFunction(machine.isa, Function::Div, *laneOf(type))) {
    const auto kind = op.kind == Pooling::Max ? ops::Reduction::Max : ops::Reduction::Sum;
    storeScalar(lane_, reinterpret_cast<std::byte*>(&identity_), identityOf(kind, type));
  }

 private:
  PoolSchedule schedule(const Launch& launch) const override {
    const BoundView& x = launch.operands[0];
    PoolSchedule s = {.window = SlidingWindow(op_.window, op_.kernel, launch)};
    s.bands = BandPool::tryFor(machine_, op_.kind, s.window, launch);
    if (s.bands) {
      s.workspaceBytes = s.bands->workspaceBytes();
      return s;
    }
    const Axis& width = s.window.axes().back();
    const int64_t channels = x.shape[1];
    s.isPlanar = channels == 1 || x.strides[1] != 1;
    const int64_t pixels =
        s.isPlanar ? kMostPixels : std::max<int64_t>(kTileElements / channels, 16);
    s.positionsPerTile = evenPart(width.output, std::max<int64_t>(pixels / width.stride, 1));
    // Only taps that meet the input at some position of the tile are read.
    const int64_t run = (s.positionsPerTile - 1) * width.stride + 1;
    const int64_t span = run + std::min((width.kernel - 1) * width.dilation, width.input + run);
    s.channelsPerTile =
        evenPart(channels, std::max<int64_t>(kTileElements / span, s.isPlanar ? 1 : 256));
    s.tilesAcross = ceilDivide(width.output, s.positionsPerTile);
    s.tilesDeep = ceilDivide(channels, s.channelsPerTile);
    s.bufferBytes = span * s.channelsPerTile * laneWidth_;
    s.bytesPerWorker =
        2 * Scratch::bytesFor(s.bufferBytes) + Scratch::bytesFor<double>(s.positionsPerTile);
    s.workspaceBytes = machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const PoolSchedule& s, const Launch& launch) const override {
    if (s.bands) return s.bands->run(launch);
    const Axis& width = s.window.axes().back();
    const int64_t lines = s.window.positions() / width.output;
    const int64_t channels = launch.results[0].shape[1];
    const auto poolTiles = [&](int64_t first, int64_t last, int worker) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t position = task % s.tilesAcross * s.positionsPerTile;
        const int64_t line = task / s.tilesAcross % lines;
        const int64_t channel = task / s.tilesAcross / lines * s.channelsPerTile;
        const Tile tile = {.cursor = s.window.cursorAt(line * width.output + position),
                           .positions = std::min(s.positionsPerTile, width.output - position),
                           .firstChannel = channel,
                           .channels = std::min(s.channelsPerTile, channels - channel)};
        pool(s, launch, tile, Scratch(launch.workspace, s.bytesPerWorker, worker));
      }
    };
    const int64_t termsEach = s.window.taps() / width.kernel * width.stride + width.kernel;
    const double work = kWorkOfFunction * static_cast<double>(termsEach) *
                        static_cast<double>(s.positionsPerTile * s.channelsPerTile);
    machine_.forRanges(s.tilesDeep * lines * s.tilesAcross, work, poolTiles);
  }

  static Plane planeIn(std::byte* buffer, const PoolSchedule& s, int64_t pixels, int64_t channels) {
    return s.isPlanar ? Plane{buffer, 1, pixels} : Plane{buffer, channels, 1};
  }

  void pool(const PoolSchedule& s, const Launch& launch, const Tile& tile, Scratch scratch) const {
    const Axis& width = s.window.axes().back();
    const int64_t index = tile.cursor.index[s.window.axes().size() - 1];
    const int64_t firstTap = width.tapsBelow(0, index + tile.positions - 1);
    const int64_t taps = std::max<int64_t>(width.tapsBelow(width.input, index) - firstTap, 0);
    const int64_t run = (tile.positions - 1) * width.stride + 1;
    const int64_t span = run + std::max<int64_t>(taps - 1, 0) * width.dilation;
    const Plane line = planeIn(scratch.take(s.bufferBytes), s, span, tile.channels);
    std::byte* spare = scratch.take(s.bufferBytes);
    const int64_t start = taps > 0 ? width.startOf(index) + firstTap * width.dilation : width.input;
    combineLines(s, launch.operands[0], tile, line, start, span, spare);

    // Along the width, every start is pooled, and those between the strides are then dropped.
    const int64_t step = s.isPlanar ? width.stride : 1;
    const int64_t count = s.isPlanar ? run : tile.positions;
    const Plane result = resultOf(launch.results[0], tile);
    const bool isInPlace =
        result_ == lane_ && step == 1 && (s.isPlanar ? result.row : result.column) == 1;
    Plane totals = isInPlace ? result : planeIn(spare, s, count, tile.channels);
    const Terms terms = {.first = {line.data, line.row * width.stride / step, line.column},
                         .stride = line.row * width.dilation,
                         .count = std::max<int64_t>(taps, 1)};
    combine(s, totals, terms, count, tile.channels);
    totals.row *= step;

    if (isMean(op_.kind)) {
      if (step > 1) {
        const Plane dense = planeIn(line.data, s, tile.positions, tile.channels);
        move(s, copy_, dense, totals, tile.positions, tile.channels);
        totals = dense;
      }
      divide(s, tile, totals, scratch.take(tile.positions * laneWidth_));
    }
    if (!isInPlace) move(s, store_, result, totals, tile.positions, tile.channels);
  }

  // Fills `line` with the totals down the window, for `span` pixels from `start` on.
  void combineLines(const PoolSchedule& s, const BoundView& x, const Tile& tile, const Plane& line,
                    int64_t start, int64_t span, std::byte* spare) const {
    const Axis& width = s.window.axes().back();
    const int64_t first = std::clamp<int64_t>(-start, 0, span);
    const int64_t pixels = std::clamp(width.input - start, first, span) - first;
    const Plane inside = offset(line, laneWidth_, first, 0);
    bool hasTerms = false;
    const auto addLines = [&](int64_t place, int64_t stride, int64_t count) {
      const Plane whole = {x.data + place * widthOf(type_), width.inputStride, x.strides[1]};
      const Plane top = offset(whole, widthOf(type_), start + first, tile.firstChannel);
      if (type_ == lane_ && (!s.isPlanar || top.row == 1)) {
        combine(s, inside, {top, stride, count, hasTerms}, pixels, tile.channels);
        hasTerms = true;
        return;
      }
      const Plane staged = planeIn(spare, s, pixels, tile.channels);
      for (int64_t i = 0; i < count; ++i) {
        const Plane next = {top.data + i * stride * widthOf(type_), top.row, top.column};
        move(s, load_, staged, next, pixels, tile.channels);
        combine(s, inside, {staged, 0, 1, hasTerms}, pixels, tile.channels);
        hasTerms = true;
      }
    };
    if (pixels > 0)
      forEachStack(s.window, tile.cursor, 0, tile.cursor.batch * x.strides[0], addLines);

    const Plane padding = {reinterpret_cast<std::byte*>(const_cast<int64_t*>(&identity_)), 0, 0};
    const int64_t end = hasTerms ? first + pixels : first;
    move(s, copy_, line, padding, first, tile.channels);
    move(s, copy_, offset(line, laneWidth_, end, 0), padding, span - end, tile.channels);
  }

  // Calls `visit(offset, stride, count)` for each stack of the window's lines within the input.
  static void forEachStack(const SlidingWindow& window, const SlidingWindow::Cursor& cursor,
                           size_t number, int64_t place, const auto& visit) {
    const size_t outerAxes = window.axes().size() - 1;
    if (number == outerAxes) return visit(place, 0, 1);
    const Axis& axis = window.axes()[number];
    const int64_t index = cursor.index[number];
    const int64_t first = axis.tapsBelow(0, index);
    const int64_t count = axis.tapsBelow(axis.input, index) - first;
    if (count <= 0) return;
    place += (axis.startOf(index) + first * axis.dilation) * axis.inputStride;
    const int64_t stride = count > 1 ? axis.dilation * axis.inputStride : 0;
    if (number + 1 == outerAxes) return visit(place, stride, count);
    for (int64_t i = 0; i < count; ++i)
      forEachStack(window, cursor, number + 1, place + i * stride, visit);
  }

  static void move(const PoolSchedule& s, const Conversion& conversion, const Plane& to,
                   const Plane& from, int64_t pixels, int64_t channels) {
    if (pixels == 0) return;
    if (s.isPlanar) return conversion(transposed(to), transposed(from), channels, pixels);
    conversion(to, from, pixels, channels);
  }

  void combine(const PoolSchedule& s, Plane out, Terms terms, int64_t rows, int64_t columns) const {
    if (s.isPlanar) {
      out = transposed(out);
      terms.first = transposed(terms.first);
      std::swap(rows, columns);
    }
    if (lane_ == ElementType::F32)
      return machine_.isa.combine(function_, out, terms, rows, columns);
    if (!terms.accumulate) copy_(out, terms.first, rows, columns);
    for (int64_t i = terms.accumulate ? 0 : 1; i < terms.count; ++i) {
      const Plane term = {terms.first.data + i * terms.stride * laneWidth_, terms.first.row, 1};
      combine_(out, std::array{out, term}.data(), rows, columns);
    }
  }

  void divide(const PoolSchedule& s, const Tile& tile, const Plane& totals,
              std::byte* divisors) const {
    const std::span<const Axis> axes = s.window.axes();
    double lines = 1;
    for (size_t i = 0; i + 1 < axes.size(); ++i)
      lines *= static_cast<double>(tapsOfMean(op_.kind, axes[i], tile.cursor.index[i]));
    for (int64_t i = 0; i < tile.positions; ++i) {
      const int64_t across =
          tapsOfMean(op_.kind, axes.back(), tile.cursor.index[axes.size() - 1] + i);
      const double count = lines * static_cast<double>(across);
      if (lane_ == ElementType::F32) {
        reinterpret_cast<float*>(divisors)[i] = static_cast<float>(count);
      } else {
        storeScalar(lane_, divisors + i * laneWidth_, Scalar::ofReal(count));
      }
    }
    const Plane counts = {divisors, 1, 0};
    if (!s.isPlanar)
      return divide_(totals, std::array{totals, counts}.data(), tile.positions, tile.channels);
    const Plane turned = transposed(totals);
    divide_(turned, std::array{turned, transposed(counts)}.data(), tile.channels, tile.positions);
  }

  static Plane resultOf(const BoundView& result, const Tile& tile) {
    int64_t place = tile.cursor.batch * result.strides[0] + tile.firstChannel * result.strides[1];
    for (int axis = 2; axis < result.rank; ++axis)
      place += tile.cursor.index[axis - 2] * result.strides[axis];
    return {result.data + place * widthOf(result.element), result.strides[result.rank - 1],
            result.strides[1]};
  }

  const Machine& machine_;
  ops::Pool op_;
  Function function_;
  ElementType type_;
  ElementType result_;
  ElementType lane_;
  int64_t laneWidth_;
  int64_t identity_ = 0;  // In the lane's type.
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

std::optional<Axes> contiguousWidthOrChannels(const Operation& operation, const View& view) {
  return view.strides.back() == 1 ? std::nullopt : contiguousChannels(operation, view);
}

}  // namespace

std::vector<KernelRow> poolKernels() {
  return {kernelFor(makePool, {.orderOfOperand = contiguousWidthOrChannels})};
}

}  // namespace mir::cpu
