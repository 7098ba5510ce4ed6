// With the channels last, a convolution is a product of [positions, taps * channels] patches and
// the weights. Patches are gathered one cache-sized block at a time, or not at all if pointwise.

#include "gemm.h"
#include "kernels/kernels.h"
#include "kernels/sliding.h"
#include "kernels/weights.h"
#include "mir/support/strided.h"

namespace mir::cpu {
namespace {

std::span<const int64_t> kernelOf(const BoundView& weights) {
  return std::span(weights.shape).subspan(2, weights.rank - 2);
}

class Patches final : public PatchSource {
 public:
  // `start` is the group's first channel in the input, and `position` is that of row 0.
  Patches(const Sliding& sliding, const Conversion& load, const std::byte* start, int64_t width,
          int64_t channels, int64_t position)
      : sliding_(sliding),
        load_(load),
        start_(start),
        width_(width),
        channels_(channels),
        position_(position) {}

  void read(const Plane& to, int64_t row, int64_t rows, int64_t k, int64_t depth) const override {
    if (depth == 0) return;
    const int64_t lineSize = sliding_.lineLength() * channels_;
    const int64_t firstLine = k / lineSize;
    // Usually a line's taps are neighbours in memory, and are one copy.
    const bool isContiguous = sliding_.tapStride() == channels_;
    Sliding::Cursor cursor = sliding_.cursorAt(position_ + row);
    // Neighbouring positions that meet the padding alike are gathered together.
    for (int64_t i = 0, alike = 0; i < rows; i += alike, sliding_.advance(cursor, alike)) {
      alike = std::min(sliding_.positionsAlike(cursor), rows - i);
      float* patch = floatsOf(to) + i * to.row;
      // Fills [first, last) of the whole patch, as far as this block has it. Null fills with zeros.
      const auto fill = [&](int64_t first, int64_t last, const std::byte* from) {
        const int64_t begin = std::max(first, k);
        const int64_t count = std::min(last, k + depth) - begin;
        if (count <= 0) return;
        if (from == nullptr) {
          for (int64_t j = 0; j < alike; ++j)
            std::fill_n(patch + j * to.row + begin - k, count, 0.0F);
          return;
        }
        load_(rowMajorPlane(patch + begin - k, to.row),
              rowMajorPlane(from + (begin - first) * width_, sliding_.positionStride()), alike,
              count);
      };
      for (int64_t number = firstLine; number * lineSize < k + depth; ++number) {
        const Sliding::Line line = sliding_.line(cursor, number);
        const int64_t base = number * lineSize;
        const int64_t run = isContiguous ? line.last - line.first : 1;
        fill(base, base + line.first * channels_, nullptr);
        for (int64_t tap = line.first; tap < line.last; tap += run) {
          fill(base + tap * channels_, base + (tap + run) * channels_,
               start_ + (line.offset + (tap - line.first) * sliding_.tapStride()) * width_);
        }
        fill(base + std::max(line.first, line.last) * channels_, base + lineSize, nullptr);
      }
    }
  }

 private:
  const Sliding& sliding_;
  const Conversion& load_;
  const std::byte* start_;
  int64_t width_;
  int64_t channels_;
  int64_t position_;
};

// What the two kinds of convolution share: weights that are arranged once if they are constant, and
// otherwise on each run, and the walk over the result.
class ConvKernel : public Kernel {
 public:
  bool readsOperand(size_t index) const final { return index != 1 || !arranged_; }

  size_t workspaceBytes(const Launch& launch) const final {
    return sharedBytes(launch) + Scratch::total(machine_, bytesPerWorker(launch));
  }

  void run(const Launch& launch) const final {
    const BoundView& weights = launch.operands[1];
    Scratch shared(launch.workspace, sharedBytes(launch), 0);
    const float* arranged = arranged_.get();
    if (arranged == nullptr) {
      float* fresh = shared.take<float>(arrangedSize(weights));
      arrange(fresh, weights, shared.take<float>(weights.size()));
      arranged = fresh;
    }
    // The positions are the rows, as far as the epilogue's operands can be walked by one stride.
    Nest nest(launch.operands.subspan(2), launch.results[0]);
    nest.push(nest.along(0));
    nest.pushAxes(2, launch.results[0].rank);
    const Loop rows = nest.pop();
    convolve({launch, Sliding(op_.window, kernelOf(weights), launch), nest, rows, nest.along(1),
              arranged, launch.workspace + sharedBytes(launch), bytesPerWorker(launch)});
  }

 protected:
  struct Run {
    const Launch& launch;
    Sliding sliding;
    const Nest& nest;
    Loop rows;
    Loop channels;
    const float* weights;
    std::byte* workspace;
    size_t bytesPerWorker;
  };

  ConvKernel(const Machine& machine, const ops::Conv& op, ElementType type)
      : machine_(machine),
        op_(op),
        type_(type),
        width_(static_cast<int64_t>(bytesOf(type))),
        load_(machine.simd, type, ElementType::F32) {}

  void arrangeIfConstant(const std::string& layout, const std::optional<Weights>& weights) {
    if (!weights) return;
    arranged_ = weights->packed(layout, arrangedSize(weights->view()), [&](float* to) {
      std::vector<float> filters(weights->view().size());
      arrange(to, weights->view(), filters.data());
    });
  }

  virtual int64_t arrangedSize(const BoundView& weights) const = 0;
  // `filters` is [out, taps * in / groups].
  virtual void arrangeFilters(float* to, const Plane& filters, int64_t count,
                              int64_t depth) const = 0;
  virtual size_t bytesPerWorker(const Launch& launch) const = 0;
  virtual void convolve(const Run& run) const = 0;

  static int64_t depthOf(const BoundView& weights) {
    return weights.shape[1] * elementCount(kernelOf(weights));
  }

  const Machine& machine_;
  ops::Conv op_;
  ElementType type_;
  int64_t width_;
  Conversion load_;

 private:
  size_t sharedBytes(const Launch& launch) const {
    const BoundView& weights = launch.operands[1];
    return arranged_ ? 0
                     : Scratch::bytesFor<float>(arrangedSize(weights)) +
                           Scratch::bytesFor<float>(weights.size());
  }

  void arrange(float* to, const BoundView& weights, float* filters) const {
    const int64_t depth = depthOf(weights);
    float* next = filters;
    forEachIndex(kernelOf(weights), [&](std::span<const int64_t> tap) {
      const Plane from = {
          weights.data + offsetOf(tap, std::span(weights.strides).subspan(2)) * width_,
          weights.strides[0], weights.strides[1]};
      load_(rowMajorPlane(std::exchange(next, next + weights.shape[1]), depth), from,
            weights.shape[0], weights.shape[1]);
    });
    arrangeFilters(to, rowMajorPlane(filters, depth), weights.shape[0], depth);
  }

  std::shared_ptr<const float> arranged_;
};

class ProductConv : public ConvKernel {
 public:
  ProductConv(const Machine& machine, const ops::Conv& op, const Step& step,
              const std::optional<Weights>& weights)
      : ConvKernel(machine, op, step.operands[0].type.element),
        gemm_(
            machine, chooseWords(machine, type_, type_, weights.has_value()), ElementType::F32,
            ElementType::F32,
            Epilogue(machine.simd, op.epilogue, type_, 1, std::span(step.operands).subspan(2), 1)) {
    arrangeIfConstant(std::to_string(op.groups) + " groups in " + gemm_.packer().layout(), weights);
  }

 private:
  int64_t arrangedSize(const BoundView& weights) const override {
    return op_.groups * gemm_.packer().packedSize(depthOf(weights), weights.shape[0] / op_.groups);
  }

  void arrangeFilters(float* to, const Plane& filters, int64_t count,
                      int64_t depth) const override {
    const int64_t columns = count / op_.groups;
    for (int64_t group = 0; group < op_.groups; ++group) {
      gemm_.packer().packRight(to + group * gemm_.packer().packedSize(depth, columns),
                               transposed(offset(filters, 4, group * columns, 0)), depth, columns);
    }
  }

  size_t bytesPerWorker(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    return gemm_.scratchBytes(result.size() / result.shape[1], result.shape[1] / op_.groups,
                              depthOf(launch.operands[1]), true);
  }

  void convolve(const Run& run) const override {
    const std::span<const BoundView> extras = run.launch.operands.subspan(2);
    const BoundView& x = run.launch.operands[0];
    const int64_t channels = x.shape[1] / op_.groups;
    const Product sizes = {.rows = run.rows.extent,
                           .columns = run.channels.extent / op_.groups,
                           .depth = channels * run.sliding.taps(),
                           .packedIsCold = true};
    const bool gathers = !run.sliding.isPointwise() || type_ != ElementType::F32;
    const int64_t products = run.nest.size() * op_.groups;
    const double work = static_cast<double>(sizes.rows) *
                        static_cast<double>((sizes.columns + 8) * (sizes.depth + 8));
    const Partition parts(
        machine_, sizes.rows, sizes.columns,
        ceilDivide(machine_.tasksFor(work * static_cast<double>(products)), products),
        gathers || gemm_.packer().convertsLeft());

    machine_.forRanges(
        products * parts.size(), work / static_cast<double>(parts.size()),
        [&](int64_t first, int64_t last, int worker) {
          Nest::Planes planes;
          for (int64_t task = first; task < last; ++task) {
            const int64_t group = task / parts.size() % op_.groups;
            const int64_t outer = task / parts.size() / op_.groups;
            run.nest.locate(outer, run.rows, run.channels, planes);
            run.nest.shift(planes, 0, group * sizes.columns);
            const std::byte* start = x.data + group * channels * width_;
            const Patches patches(run.sliding, load_, start, width_, channels, outer * sizes.rows);
            Product product = sizes;
            if (gathers) {
              product.patches = &patches;
            } else {
              product.a = offset(rowMajorPlane(start, x.shape[1]), width_, outer * sizes.rows, 0);
            }
            product.packed =
                run.weights + group * gemm_.packer().packedSize(sizes.depth, sizes.columns);
            product.result = planes[extras.size()];
            product.extras = std::span(planes).first(extras.size());
            gemm_.run(product, parts[task % parts.size()],
                      Scratch(run.workspace, run.bytesPerWorker, worker));
          }
        });
  }

  Gemm gemm_;
};

// One filter for each channel. Vectors run along the channels.
class DepthwiseConv : public ConvKernel {
 public:
  DepthwiseConv(const Machine& machine, const ops::Conv& op, const Step& step,
                const std::optional<Weights>& weights)
      : ConvKernel(machine, op, ElementType::F32),
        epilogue_(machine.simd, op.epilogue, type_, 1, std::span(step.operands).subspan(2),
                  std::nullopt) {
    arrangeIfConstant("depthwise", weights);
  }

 private:
  int64_t rowsAtOnce() const { return std::max<int64_t>(4096 / op_.groups, 1); }
  int64_t arrangedSize(const BoundView& weights) const override { return weights.size(); }

  void arrangeFilters(float* to, const Plane& filters, int64_t count,
                      int64_t depth) const override {
    load_(rowMajorPlane(to, count), transposed(filters), depth, count);
  }

  size_t bytesPerWorker(const Launch& launch) const override {
    return Scratch::bytesFor<float>(op_.groups) +
           Scratch::bytesFor<float>(rowsAtOnce() * op_.groups) +
           Scratch::bytesFor<const float*>(depthOf(launch.operands[1])) + epilogue_.scratchBytes();
  }

  void convolve(const Run& run) const override {
    const size_t extraCount = run.launch.operands.size() - 2;
    const int64_t channels = op_.groups;
    const int64_t blocks = ceilDivide(run.rows.extent, rowsAtOnce());
    const double work = 4.0 * static_cast<double>(std::min(rowsAtOnce(), run.rows.extent) *
                                                  channels * run.sliding.taps());
    machine_.forRanges(
        run.nest.size() * blocks, work, [&](int64_t first, int64_t last, int worker) {
          Scratch scratch(run.workspace, run.bytesPerWorker, worker);
          float* zeros = scratch.take<float>(channels);
          float* sums = scratch.take<float>(rowsAtOnce() * channels);
          const float** taps = scratch.take<const float*>(run.sliding.taps());
          std::fill_n(zeros, channels, 0.0F);
          Nest::Planes planes;
          for (int64_t task = first; task < last; ++task) {
            const int64_t row = task % blocks * rowsAtOnce();
            const int64_t rows = std::min(rowsAtOnce(), run.rows.extent - row);
            Sliding::Cursor cursor = run.sliding.cursorAt(task / blocks * run.rows.extent + row);
            for (int64_t i = 0; i < rows; ++i, run.sliding.advance(cursor)) {
              findTaps(run, cursor, zeros, taps);
              machine_.simd.weightedSum(sums + i * channels, taps, run.weights, run.sliding.taps(),
                                        channels);
            }
            run.nest.locate(task / blocks, run.rows, run.channels, planes);
            epilogue_.complete(planes[extraCount], rowMajorPlane(sums, channels),
                               std::span(planes).first(extraCount), row, 0, rows, channels,
                               scratch);
          }
        });
  }

  static void findTaps(const Run& run, const Sliding::Cursor& cursor, const float* zeros,
                       const float** taps) {
    const Sliding& sliding = run.sliding;
    const auto* x = reinterpret_cast<const float*>(run.launch.operands[0].data);
    for (int64_t number = 0; number * sliding.lineLength() < sliding.taps(); ++number) {
      const Sliding::Line line = sliding.line(cursor, number);
      for (int64_t tap = 0; tap < sliding.lineLength(); ++tap) {
        *taps++ = tap >= line.first && tap < line.last
                      ? x + line.offset + (tap - line.first) * sliding.tapStride()
                      : zeros;
      }
    }
  }

  Epilogue epilogue_;
};

}  // namespace

KernelPointer makeDirectConv(const Machine& machine, const ops::Conv& op, const Step& step,
                             const std::optional<Weights>& weights) {
  const Type& filters = step.operands[1].type;
  if (filters.element == ElementType::F32 && op.groups > 1 && filters.shape[0] == op.groups &&
      filters.shape[1] == 1) {
    return std::make_unique<DepthwiseConv>(machine, op, step, weights);
  }
  return std::make_unique<ProductConv>(machine, op, step, weights);
}

KernelPointer makeConv(const Machine& machine, const ops::Conv& op, const Step& step,
                       const Plan& plan) {
  const View& filters = step.operands[1];
  if (laneOf(filters.type.element) != ElementType::F32) return nullptr;
  const std::optional<Weights> weights =
      Weights::find(plan, filters, static_cast<int>(filters.type.rank()));
  KernelPointer fast = weights ? makeWinogradConv(machine, op, step, *weights) : nullptr;
  return fast ? std::move(fast) : makeDirectConv(machine, op, step, weights);
}

}  // namespace mir::cpu
