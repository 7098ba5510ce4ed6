// A 3 x 3 convolution by Winograd's method. Tiles of the input and the filters are evaluated as
// polynomials at a few points, where a convolution is a plain product over the channels, and the
// results are interpolated back. Tiles of 4 x 4 results need a quarter of the multiplications.

#include <atomic>

#include "gemm/choice.h"
#include "gemm/gemm.h"
#include "windows/conv.h"
#include "windows/winograd.h"

namespace mir::cpu {
namespace {

using enum ElementType;

constexpr int64_t kLargeTile = Winograd::kLargeTile;
constexpr int64_t kMostPoints = (kLargeTile + 2) * (kLargeTile + 2);

// A row of the filter transform, or the three taps that it applies to.
using Taps = std::array<double, 3>;

double dot(const Taps& a, const Taps& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

// Evaluates three taps at each point, divided by the point's distances to the others. The last
// point is infinity.
std::vector<Taps> filterTransform(int64_t tile) {
  std::vector<double> points = {0, 1, -1};
  if (tile == kLargeTile) points = {0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
  std::vector<Taps> rows;
  for (const double point : points) {
    double distances = 1;
    for (const double other : points) {
      if (other != point) distances *= point - other;
    }
    rows.push_back({1 / distances, point / distances, point * point / distances});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

// From one point's matrix to the next.
int64_t pointPitch(int64_t tiles, int64_t channels) {
  return paddedPitch(tiles * paddedPitch(channels));
}

struct WinogradSchedule {
  int64_t tilesDown = 0;
  int64_t tilesAcross = 0;
  int64_t tiles = 0;
  int64_t tilesPerBlock = 0;
  int64_t outputsPerPart = 0;
  int64_t padAbove = 0;
  int64_t padLeft = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class WinogradConv : public ScheduledKernel<WinogradSchedule> {
 public:
  WinogradConv(const ops::Conv& op, const Request& request, const Weights& weights, int64_t tile)
      : machine_(request.machine),
        window_(op.window),
        tile_(tile),
        points_((tile + 2) * (tile + 2)),
        inputs_(weights.view().shape[1]),
        outputs_(weights.view().shape[0]),
        transforms_(machine_.isa.windows.winograd[tile == kLargeTile ? 1 : 0]),
        gemm_(machine_, plainMicrokernel(machine_), F32, F32,
              Epilogue(machine_.isa, {}, F32, 1, {}, std::nullopt)),
        bytesPerPoint_(gemm_.packer().packedBytes(inputs_, outputs_)),
        epilogue_(machine_.isa, op.epilogue, F32, 1, request.extras(kFirstExtraOfConv), 1),
        direct_(makePatchConv(op, request, std::nullopt)) {
    const std::string layout =
        "winograd " + std::to_string(tile) + " in " + gemm_.packer().layout();
    filters_ = weights.packed(layout, points_ * bytesPerPoint_,
                              [&](std::byte* to) { transformFilters(to, weights.view()); });
  }

 private:
  // A tile's first result.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  // Each point gets the panels of an [inputs, outputs] matrix.
  void transformFilters(std::byte* to, const BoundView& weights) const {
    const std::vector<Taps> transform = filterTransform(tile_);
    const int64_t panelWidth = gemm_.microkernel().panelWidth;
    for (int64_t first = 0; first < outputs_; first += panelWidth) {
      const int64_t last = std::min(first + panelWidth, outputs_);
      for (int64_t input = 0; input < inputs_; ++input) {
        float* line = reinterpret_cast<float*>(to) + first * inputs_ + input * panelWidth;
        for (int64_t output = first; output < last; ++output) {
          const float* filter = reinterpret_cast<const float*>(weights.data) +
                                output * weights.strides[0] + input * weights.strides[1];
          transformFilter(line + (output - first), filter, weights, transform);
        }
      }
    }
  }

  void transformFilter(float* to, const float* filter, const BoundView& weights,
                       const std::vector<Taps>& transform) const {
    std::array<Taps, 3> columns;
    for (int64_t x = 0; x < 3; ++x) {
      for (int64_t y = 0; y < 3; ++y)
        columns[x][y] = filter[y * weights.strides[2] + x * weights.strides[3]];
    }
    const int64_t floatsPerPoint = bytesPerPoint_ / kFloatBytes;
    for (const Taps& down : transform) {
      const Taps line = {dot(down, columns[0]), dot(down, columns[1]), dot(down, columns[2])};
      for (const Taps& across : transform) {
        *to = static_cast<float>(dot(across, line));
        to += floatsPerPoint;
      }
    }
  }

  WinogradSchedule schedule(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    WinogradSchedule s = {.tilesDown = ceilDivide(result.shape[2], tile_),
                          .tilesAcross = ceilDivide(result.shape[3], tile_),
                          .padAbove = window_.padsBefore[0].evaluate(launch.bindings),
                          .padLeft = window_.padsBefore[1].evaluate(launch.bindings)};
    s.tiles = result.shape[0] * s.tilesDown * s.tilesAcross;

    // A block's transforms should stay in cache, but each block reads all the filters.
    const Microkernel& microkernel = gemm_.microkernel();
    const int64_t bytesPerTile = points_ * (inputs_ + outputs_) * kFloatBytes;
    const int64_t wanted = std::clamp(machine_.level2Bytes / bytesPerTile, 4 * microkernel.tileRows,
                                      16 * microkernel.tileRows);
    const int64_t threads = machine_.pool.threads();
    int64_t blocks = std::max<int64_t>(s.tiles / wanted, 1);
    if (blocks >= threads) blocks -= blocks % threads;
    s.tilesPerBlock = ceilDivide(s.tiles, blocks);

    // Threads share out the channels only if they must, since each then transforms the input.
    const int64_t parts = ceilDivide(threads, ceilDivide(s.tiles, s.tilesPerBlock));
    s.outputsPerPart = roundUp(ceilDivide(outputs_, parts), microkernel.panelWidth);

    s.bytesPerWorker = bytesPerWorker(s.tilesPerBlock);
    s.workspaceBytes =
        std::max(machine_.workspaceFor(s.bytesPerWorker), direct_->workspaceBytes(launch));
    return s;
  }

  size_t bytesPerWorker(int64_t tiles) const {
    return Scratch::bytesFor<float>(inputs_) +
           Scratch::bytesFor<float>(points_ * pointPitch(tiles, inputs_)) +
           Scratch::bytesFor<float>(points_ * pointPitch(tiles, outputs_)) +
           std::max(gemm_.scratchBytes(tiles, outputs_, inputs_, /*isPacked=*/true),
                    epilogue_.scratchBytes());
  }

  void follow(const WinogradSchedule& s, const Launch& launch) const override {
    const int64_t blocks = ceilDivide(s.tiles, s.tilesPerBlock);
    const int64_t parts = ceilDivide(outputs_, s.outputsPerPart);
    std::atomic<bool> isFinite = true;
    machine_.pool.run(blocks * parts, [&](int64_t task, int worker) {
      const int64_t firstTile = task / parts * s.tilesPerBlock;
      const int64_t firstOutput = task % parts * s.outputsPerPart;
      const Part part = {.row = firstTile,
                         .rows = std::min(s.tilesPerBlock, s.tiles - firstTile),
                         .column = firstOutput,
                         .columns = std::min(s.outputsPerPart, outputs_ - firstOutput)};
      const Scratch scratch(launch.workspace, s.bytesPerWorker, worker);
      if (!convolve(launch, s, part, scratch)) isFinite = false;
    });
    // An infinity or a NaN has spoilt its whole tile, where it should reach only its neighbours.
    if (!isFinite) direct_->run(launch);
  }

  Corner cornerOf(const WinogradSchedule& s, int64_t tile) const {
    return {.image = tile / s.tilesAcross / s.tilesDown,
            .y = tile / s.tilesAcross % s.tilesDown * tile_,
            .x = tile % s.tilesAcross * tile_};
  }

  // The part's rows are tiles. Returns whether all of its sums are finite.
  bool convolve(const Launch& launch, const WinogradSchedule& s, const Part& part,
                Scratch scratch) const {
    float* zeros = scratch.take<float>(inputs_);
    std::fill_n(zeros, inputs_, 0.0F);
    const int64_t inputPitch = pointPitch(part.rows, inputs_);
    const int64_t outputPitch = pointPitch(part.rows, outputs_);
    float* transformed = scratch.take<float>(points_ * inputPitch);
    float* sums = scratch.take<float>(points_ * outputPitch);

    for (int64_t i = 0; i < part.rows; ++i) {
      std::array<const float*, kMostPoints> pixels;
      findPixels(launch.operands[0], s, cornerOf(s, part.row + i), zeros, pixels.data());
      transforms_.input(transformed + i * paddedPitch(inputs_), inputPitch, pixels.data(), inputs_);
    }

    for (int64_t point = 0; point < points_; ++point) {
      const Product product = {
          .rows = part.rows,
          .columns = outputs_,
          .depth = inputs_,
          .a = rowMajorPlane(transformed + point * inputPitch, paddedPitch(inputs_)),
          .packed = {.panels = filters_.get() + point * bytesPerPoint_, .isCold = true},
          .result = rowMajorPlane(sums + point * outputPitch, paddedPitch(outputs_))};
      gemm_.run(product, {.rows = part.rows, .column = part.column, .columns = part.columns},
                scratch);
    }

    bool isFinite = true;
    for (int64_t i = 0; i < part.rows; ++i) {
      const float* tileSums = sums + i * paddedPitch(outputs_) + part.column;
      if (!finishTile(launch, cornerOf(s, part.row + i), part, tileSums, outputPitch, scratch))
        isFinite = false;
    }
    return isFinite;
  }

  // Points at the channels of each pixel that a tile reads, or at `zeros` in the padding.
  void findPixels(const BoundView& x, const WinogradSchedule& s, const Corner& corner,
                  const float* zeros, const float** pixels) const {
    const float* image = reinterpret_cast<const float*>(x.data) + corner.image * x.strides[0];
    const int64_t side = tile_ + 2;
    for (int64_t down = 0; down < side; ++down) {
      for (int64_t across = 0; across < side; ++across) {
        const int64_t row = corner.y + down - s.padAbove;
        const int64_t column = corner.x + across - s.padLeft;
        const bool isInside = row >= 0 && row < x.shape[2] && column >= 0 && column < x.shape[3];
        pixels[down * side + across] =
            isInside ? image + row * x.strides[2] + column * x.strides[3] : zeros;
      }
    }
  }

  bool finishTile(const Launch& launch, const Corner& corner, const Part& part, const float* sums,
                  int64_t pitch, Scratch scratch) const {
    const BoundView& result = launch.results[0];
    const std::span<const BoundView> extras = launch.operands.subspan(kFirstExtraOfConv);
    const int64_t height = std::min(tile_, result.shape[2] - corner.y);
    // Each line of the tile is this part of a [pixels, channels] plane.
    const Part pixels = {.row = corner.x,
                         .rows = std::min(tile_, result.shape[3] - corner.x),
                         .column = part.column,
                         .columns = part.columns};
    const auto lineOf = [&](const BoundView& view, int64_t line) {
      const int64_t start = corner.image * view.strides[0] + (corner.y + line) * view.strides[2];
      return Plane{view.data + start * widthOf(view.element), view.strides[3], view.strides[1]};
    };
    std::array<Plane, kMaxFormulaOperands> planes;
    const auto extrasOf = [&](int64_t line) {
      for (size_t i = 0; i < extras.size(); ++i) planes[i] = lineOf(extras[i], line);
      return std::span(planes).first(extras.size());
    };

    std::array<Finish, kLargeTile> finishes;
    std::array<Block, kLargeTile> lines;
    for (int64_t line = 0; line < height; ++line) {
      finishes[line] = epilogue_.finishAt(extrasOf(line), pixels.row, pixels.column);
      lines[line] = {.c = offset(lineOf(result, line), kFloatBytes, pixels.row, pixels.column).data,
                     .cPitch = result.strides[3] * kFloatBytes,
                     .rows = pixels.rows,
                     .columns = pixels.columns,
                     .finish = &finishes[line]};
    }
    const bool isFinite = transforms_.output(lines.data(), height, sums, pitch);
    if (!epilogue_.hasRest()) return isFinite;
    for (int64_t line = 0; line < height; ++line) {
      const Plane written = rowMajorPlane(lines[line].c, result.strides[3]);
      epilogue_.complete(lineOf(result, line), written, extrasOf(line), pixels, scratch);
    }
    return isFinite;
  }

  const Machine& machine_;
  ops::Window window_;
  int64_t tile_;
  int64_t points_;
  int64_t inputs_;
  int64_t outputs_;
  WinogradTransforms transforms_;
  Gemm gemm_;
  int64_t bytesPerPoint_;
  Epilogue epilogue_;
  KernelPointer direct_;
  std::shared_ptr<const std::byte> filters_;
};

}  // namespace

KernelPointer makeWinogradConv(const ops::Conv& op, const Request& request, const Weights& weights,
                               const Winograd& algorithm) {
  return std::make_unique<WinogradConv>(op, request, weights, algorithm.tile());
}

}  // namespace mir::cpu
