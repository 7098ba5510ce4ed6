// A 3 x 3 convolution by Winograd's method. Tiles of the input and the filters are evaluated as
// polynomials at a few points, where a convolution is a plain product over the channels, and the
// results are interpolated back. Tiles of 4 x 4 results need a quarter of the multiplications.

#include <atomic>

#include "gemm.h"
#include "kernels/kernels.h"
#include "kernels/weights.h"

namespace mir::cpu {
namespace {

using enum ElementType;

constexpr int64_t kLargestTile = 4;
constexpr int64_t kMostPoints = (kLargestTile + 2) * (kLargestTile + 2);

// The results along a tile's side, or nothing if the direct convolution is about as fast.
std::optional<int64_t> chooseTile(const Shape& result, int64_t inputs, int64_t outputs) {
  // A product with fewer rows than this waits for its weights, which grow with the points.
  constexpr double kRowsOfMemory = 10;
  // Of a transform, for each point and channel, in the multiply-adds that would take as long.
  constexpr double kTransformCost = 18;
  // Where the size is open: networks halve the picture as they double the channels.
  const int64_t usualSide = std::max<int64_t>(3584 / std::max(inputs, outputs), 7);
  const auto tilesOf = [&](int64_t tile) {
    return static_cast<double>(result[0].constant().value_or(1)) *
           static_cast<double>(ceilDivide(result[2].constant().value_or(usualSide), tile)) *
           static_cast<double>(ceilDivide(result[3].constant().value_or(usualSide), tile));
  };
  const double transforms =
      kTransformCost * (1 / static_cast<double>(inputs) + 1 / static_cast<double>(outputs));
  std::optional<int64_t> best;
  double least = 0.75 * 9 * std::max(tilesOf(1), kRowsOfMemory);
  for (const int64_t tile : {int64_t{2}, kLargestTile}) {
    const double cost = static_cast<double>((tile + 2) * (tile + 2)) *
                        (std::max(tilesOf(tile), kRowsOfMemory) + transforms * tilesOf(tile));
    if (cost < least) best = tile;
    least = std::min(least, cost);
  }
  return best;
}

// Evaluates three taps at each point, divided by the point's distances to the others. The last
// point is infinity.
std::vector<std::array<double, 3>> filterTransform(int64_t tile) {
  const std::vector<double> points =
      tile == 2
          ? std::vector<double>{0, 1, -1}
          : std::vector<double>{0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double distances = 1;
    for (const double other : points) distances *= other == point ? 1 : point - other;
    rows.push_back({1 / distances, point / distances, point * point / distances});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

class WinogradConv : public Kernel {
 public:
  WinogradConv(const Machine& machine, const ops::Conv& op, const Step& step,
               const Weights& weights, int64_t tile, KernelPointer direct)
      : machine_(machine),
        window_(op.window),
        tile_(tile),
        points_((tile + 2) * (tile + 2)),
        inputs_(weights.view().shape[1]),
        outputs_(weights.view().shape[0]),
        transforms_(machine.simd.winograd[tile == 2 ? 0 : 1]),
        gemm_(machine, Words::Floats, F32, F32,
              Epilogue(machine.simd, {}, F32, 1, {}, std::nullopt)),
        pointSize_(gemm_.packer().packedSize(inputs_, outputs_)),
        epilogue_(machine.simd, op.epilogue, F32, 1, std::span(step.operands).subspan(2), 1),
        direct_(std::move(direct)),
        filters_(weights.packed(
            "winograd " + std::to_string(tile) + " in " + gemm_.packer().layout(),
            points_ * pointSize_, [&](float* to) { transformFilters(to, weights.view()); })) {}

  size_t workspaceBytes(const Launch& launch) const override {
    return std::max(Scratch::total(machine_, bytesPerWorker(tilingOf(launch))),
                    direct_->workspaceBytes(launch));
  }

  void run(const Launch& launch) const override {
    const Tiling tiling = tilingOf(launch);
    const int64_t blocks = ceilDivide(tiling.count, tiling.perBlock);
    // Threads share out the channels only if they must, since each then transforms the input.
    const int64_t wanted = ceilDivide(machine_.pool.threads(), blocks);
    const int64_t width = roundUp(ceilDivide(outputs_, wanted), machine_.simd.panelWidth);
    const int64_t parts = ceilDivide(outputs_, width);
    std::atomic<bool> isFinite = true;
    machine_.pool.run(blocks * parts, [&](int64_t task, int worker) {
      const int64_t first = task / parts * tiling.perBlock;
      const int64_t column = task % parts * width;
      const Part part = {first, std::min(tiling.perBlock, tiling.count - first), column,
                         std::min(width, outputs_ - column)};
      if (!convolve(launch, tiling, part, {launch.workspace, bytesPerWorker(tiling), worker}))
        isFinite = false;
    });
    // An infinity or a NaN has spoilt its whole tile, where it should reach only its neighbours.
    if (!isFinite) direct_->run(launch);
  }

 private:
  struct Tiling {
    int64_t down;
    int64_t across;
    int64_t count;
    int64_t perBlock;
    int64_t padAbove;
    int64_t padLeft;
  };

  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Tiling tilingOf(const Launch& launch) const {
    const BoundView& result = launch.results[0];
    const int64_t down = ceilDivide(result.shape[2], tile_);
    const int64_t across = ceilDivide(result.shape[3], tile_);
    const int64_t count = result.shape[0] * down * across;
    // A block's transforms should stay in cache, but each block reads all the filters.
    const int64_t rows = machine_.simd.tileRows;
    const int64_t fitting = machine_.level2Bytes / (4 * points_ * (inputs_ + outputs_));
    const int64_t most = std::clamp(fitting, 4 * rows, 16 * rows);
    const int64_t blocks = std::max<int64_t>(count / most, 1);
    const int64_t threads = machine_.pool.threads();
    return {down,
            across,
            count,
            ceilDivide(count, blocks >= threads ? blocks / threads * threads : blocks),
            window_.padsBefore[0].evaluate(launch.bindings),
            window_.padsBefore[1].evaluate(launch.bindings)};
  }

  Corner cornerOf(const Tiling& tiling, int64_t index) const {
    return {index / tiling.across / tiling.down, index / tiling.across % tiling.down * tile_,
            index % tiling.across * tile_};
  }

  // From one point's matrix to the next.
  static int64_t pointPitch(int64_t tiles, int64_t channels) {
    return paddedPitch(tiles * paddedPitch(channels));
  }

  size_t bytesPerWorker(const Tiling& tiling) const {
    return Scratch::bytesFor<float>(inputs_) +
           Scratch::bytesFor<float>(points_ * pointPitch(tiling.perBlock, inputs_)) +
           Scratch::bytesFor<float>(points_ * pointPitch(tiling.perBlock, outputs_)) +
           std::max(gemm_.scratchBytes(tiling.perBlock, outputs_, inputs_, true),
                    epilogue_.scratchBytes());
  }

  void transformFilters(float* to, const BoundView& weights) const {
    const std::vector<std::array<double, 3>> rows = filterTransform(tile_);
    const int64_t panel = machine_.simd.panelWidth;
    for (int64_t first = 0; first < outputs_; first += panel) {
      for (int64_t input = 0; input < inputs_; ++input) {
        for (int64_t output = first; output < std::min(first + panel, outputs_); ++output) {
          const float* filter = reinterpret_cast<const float*>(weights.data) +
                                output * weights.strides[0] + input * weights.strides[1];
          float* next = to + first * inputs_ + input * panel + output - first;
          for (const std::array<double, 3>& down : rows) {
            std::array<double, 3> line = {};
            for (int64_t tap = 0; tap < 9; ++tap)
              line[tap % 3] += down[tap / 3] *
                               filter[tap / 3 * weights.strides[2] + tap % 3 * weights.strides[3]];
            for (const std::array<double, 3>& across : rows) {
              *std::exchange(next, next + pointSize_) = static_cast<float>(
                  across[0] * line[0] + across[1] * line[1] + across[2] * line[2]);
            }
          }
        }
      }
    }
  }

  // The part's rows are tiles. Returns whether all of its sums are finite.
  bool convolve(const Launch& launch, const Tiling& tiling, const Part& part,
                Scratch scratch) const {
    float* zeros = scratch.take<float>(inputs_);
    std::fill_n(zeros, inputs_, 0.0F);
    const int64_t inputPitch = pointPitch(part.rows, inputs_);
    const int64_t outputPitch = pointPitch(part.rows, outputs_);
    float* spread = scratch.take<float>(points_ * inputPitch);
    float* sums = scratch.take<float>(points_ * outputPitch);

    const BoundView& x = launch.operands[0];
    for (int64_t i = 0; i < part.rows; ++i) {
      const Corner corner = cornerOf(tiling, part.row + i);
      std::array<const float*, kMostPoints> pixels;
      const float** next = pixels.data();
      for (int64_t down = 0; down < tile_ + 2; ++down) {
        for (int64_t across = 0; across < tile_ + 2; ++across) {
          const int64_t row = corner.y + down - tiling.padAbove;
          const int64_t column = corner.x + across - tiling.padLeft;
          const bool isInside = row >= 0 && row < x.shape[2] && column >= 0 && column < x.shape[3];
          *next++ = isInside
                        ? reinterpret_cast<const float*>(x.data) + corner.image * x.strides[0] +
                              row * x.strides[2] + column * x.strides[3]
                        : zeros;
        }
      }
      transforms_.spread(spread + i * paddedPitch(inputs_), inputPitch, pixels.data(), inputs_);
    }

    for (int64_t point = 0; point < points_; ++point) {
      gemm_.run({.rows = part.rows,
                 .columns = outputs_,
                 .depth = inputs_,
                 .a = rowMajorPlane(spread + point * inputPitch, paddedPitch(inputs_)),
                 .packed = filters_.get() + point * pointSize_,
                 .packedIsCold = true,
                 .result = rowMajorPlane(sums + point * outputPitch, paddedPitch(outputs_))},
                {0, part.rows, part.column, part.columns}, scratch);
    }

    bool isFinite = true;
    for (int64_t i = 0; i < part.rows; ++i) {
      isFinite &= finishTile(launch, cornerOf(tiling, part.row + i), part,
                             sums + i * paddedPitch(outputs_) + part.column, outputPitch, scratch);
    }
    return isFinite;
  }

  bool finishTile(const Launch& launch, const Corner& corner, const Part& part, const float* sums,
                  int64_t pitch, Scratch scratch) const {
    const BoundView& result = launch.results[0];
    const std::span<const BoundView> extras = launch.operands.subspan(2);
    const int64_t height = std::min(tile_, result.shape[2] - corner.y);
    const int64_t width = std::min(tile_, result.shape[3] - corner.x);
    std::array<Plane, kMaxFormulaOperands> planes;
    const auto lineOf = [&](const BoundView& view, int64_t line) {
      const int64_t start = corner.image * view.strides[0] + (corner.y + line) * view.strides[2];
      return Plane{view.data + start * static_cast<int64_t>(bytesOf(view.element)), view.strides[3],
                   view.strides[1]};
    };
    const auto extrasOf = [&](int64_t line) {
      for (size_t i = 0; i < extras.size(); ++i) planes[i] = lineOf(extras[i], line);
      return std::span(planes).first(extras.size());
    };
    std::array<Finish, kLargestTile> finishes;
    std::array<Block, kLargestTile> lines;
    for (int64_t line = 0; line < height; ++line) {
      finishes[line] = epilogue_.finishAt(extrasOf(line), corner.x, part.column);
      lines[line] = {.c = floatsOf(offset(lineOf(result, line), 4, corner.x, part.column)),
                     .cRow = result.strides[3],
                     .rows = width,
                     .columns = part.columns,
                     .finish = &finishes[line]};
    }
    const bool isFinite = transforms_.collect(lines.data(), height, sums, pitch);
    for (int64_t line = 0; epilogue_.hasRest() && line < height; ++line) {
      epilogue_.complete(lineOf(result, line), rowMajorPlane(lines[line].c, lines[line].cRow),
                         extrasOf(line), corner.x, part.column, width, part.columns, scratch);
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
  int64_t pointSize_;
  Epilogue epilogue_;
  KernelPointer direct_;
  std::shared_ptr<const float> filters_;
};

}  // namespace

KernelPointer makeWinogradConv(const Machine& machine, const ops::Conv& op, const Step& step,
                               const Weights& weights) {
  const Type& filters = step.operands[1].type;
  const Type& result = step.results[0].type;
  const Extents ones = {1, 1};
  if (filters.element != F32 || result.element != F32 || op.groups != 1 || filters.rank() != 4 ||
      filters.shape[2] != 3 || filters.shape[3] != 3 || op.window.strides != ones ||
      op.window.dilations != ones)
    return nullptr;
  const std::optional<int64_t> tile =
      chooseTile(result.shape, weights.view().shape[1], weights.view().shape[0]);
  if (!tile) return nullptr;
  return std::make_unique<WinogradConv>(machine, op, step, weights, *tile,
                                        makeDirectConv(machine, op, step, std::nullopt));
}

}  // namespace mir::cpu
