#include "windows/band_pool.h"

#include <cmath>

#include "loops/plane.h"

namespace mir::cpu {
namespace {

using ops::Pooling;

// Three buffers of this many stay in the first-level cache.
constexpr int64_t kBandElements = 2048;

int64_t spanOf(const SlidingWindow::Axis& axis) {
  return (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

}  // namespace

int64_t tapsOfMean(Pooling kind, const SlidingWindow::Axis& axis, int64_t index) {
  if (kind == Pooling::PaddedMean) return axis.tapsBelow(axis.input + axis.padAfter, index);
  return std::max<int64_t>(axis.tapsBelow(axis.input, index) - axis.tapsBelow(0, index), 0);
}

std::optional<BandPool> BandPool::tryFor(const Machine& machine, Pooling kind,
                                         const SlidingWindow& window, const Launch& launch) {
  const auto hasFloatLines = [](const BoundView& view) {
    return view.element == ElementType::F32 && view.rank == 4 && view.strides[3] == 1;
  };
  if (!hasFloatLines(launch.operands[0]) || !hasFloatLines(launch.results[0])) return std::nullopt;
  if (spanOf(window.axes()[1]) > kBandElements / 4) return std::nullopt;
  return BandPool(machine, kind, window);
}

BandPool::BandPool(const Machine& machine, Pooling kind, const SlidingWindow& window)
    : machine_(&machine),
      kind_(kind),
      function_(kind == Pooling::Max ? Function::Max : Function::Add),
      identity_(kind == Pooling::Max ? -HUGE_VALF : 0),
      copy_(machine.isa, ElementType::F32, ElementType::F32),
      height_(window.axes()[0]),
      width_(window.axes()[1]),
      span_(spanOf(width_)),
      bandLines_(evenPart(height_.output, kBandElements / span_)) {}

void BandPool::run(const Launch& launch) const {
  const BoundView& x = launch.operands[0];
  const BoundView& y = launch.results[0];
  const int64_t channels = y.shape[1];
  const int64_t bands = ceilDivide(height_.output, bandLines_);
  const int64_t size = bandLines_ * span_;
  const auto poolBands = [&](int64_t first, int64_t last, int worker) {
    Scratch scratch(launch.workspace, bytesPerWorker(), worker);
    float* padded = scratch.take<float>(size);
    float* totals = scratch.take<float>(size);
    float* counts = isMean(kind_) ? scratch.take<float>(size) : nullptr;
    std::fill_n(padded, size, identity_);
    for (int64_t task = first; task < last; ++task) {
      const int64_t line = task % bands * bandLines_;
      const Band band = {line, std::min(bandLines_, height_.output - line)};
      const auto pictureOf = [&](const BoundView& view) {
        const int64_t place =
            task / bands / channels * view.strides[0] + task / bands % channels * view.strides[1];
        return reinterpret_cast<float*>(view.data) + place;
      };
      if (counts != nullptr && (task == first || bands > 1)) countTaps(counts, band);
      poolDown(padded, pictureOf(x), band);
      const Plane result = rowMajorPlane(pictureOf(y) + line * y.strides[2], y.strides[2]);
      poolAcross(result, padded, totals, counts, band.lines);
    }
  };
  const double work = kWorkOfFunction * static_cast<double>(size) *
                      static_cast<double>(height_.kernel + width_.kernel);
  machine_->forRanges(y.shape[0] * channels * bands, work, poolBands);
}

void BandPool::countTaps(float* counts, const Band& band) const {
  for (int64_t i = 0; i < width_.output; ++i)
    counts[i] = static_cast<float>(tapsOfMean(kind_, width_, i));
  // The first line is the last to be scaled, since the others are made from it.
  const MapFunction multiply = machine_->isa.floatFunction(Function::Mul);
  for (int64_t line = band.lines; line-- > 0;) {
    const auto down = static_cast<float>(tapsOfMean(kind_, height_, band.first + line));
    const std::array factors = {rowMajorPlane(counts, 0), Plane{rowMajorPlane(&down, 0).data}};
    multiply(rowMajorPlane(counts + line * width_.output, 0), factors.data(), 1, width_.output);
  }
}

// The padding at the ends of each line is left as it is.
void BandPool::poolDown(float* padded, const float* picture, const Band& band) const {
  const int64_t start = width_.startOf(0);
  const int64_t firstPixel = std::clamp<int64_t>(-start, 0, span_);
  const int64_t pixels = std::clamp(width_.input - start, firstPixel, span_) - firstPixel;
  // Lines that have all their taps go together.
  const int64_t lastStart = height_.input - 1 - (height_.kernel - 1) * height_.dilation;
  const int64_t endOfWhole = (lastStart + height_.padBefore) / height_.stride + 1 - band.first;
  for (int64_t line = 0, end = 0; line < band.lines; line = end) {
    const int64_t firstTap = height_.tapsBelow(0, band.first + line);
    const int64_t count = height_.tapsBelow(height_.input, band.first + line) - firstTap;
    end = count == height_.kernel ? std::min(endOfWhole, band.lines) : line + 1;
    if (count <= 0 || pixels == 0) {
      std::fill(padded + line * span_, padded + end * span_, identity_);
      continue;
    }
    const int64_t top = height_.startOf(band.first + line) + firstTap * height_.dilation;
    const float* corner = picture + top * height_.inputStride + start + firstPixel;
    const int64_t pitch = end > line + 1 ? height_.stride * height_.inputStride : 0;
    const Terms terms = {.first = rowMajorPlane(corner, pitch),
                         .stride = count > 1 ? height_.dilation * height_.inputStride : 0,
                         .count = count};
    const Plane inside = rowMajorPlane(padded + line * span_ + firstPixel, span_);
    machine_->isa.combine(function_, inside, terms, end - line, pixels);
  }
}

// Every start is pooled, and those between the strides or across two lines are then dropped.
void BandPool::poolAcross(const Plane& result, float* padded, float* totals, const float* counts,
                          int64_t lines) const {
  const int64_t starts = lines * span_ - (width_.kernel - 1) * width_.dilation;
  const Terms terms = {rowMajorPlane(padded, 0), width_.dilation, width_.kernel};
  machine_->isa.combine(function_, rowMajorPlane(totals, 0), terms, 1, starts);

  Plane kept = rowMajorPlane(totals, span_);
  kept.column = width_.stride;
  if (counts == nullptr || width_.stride > 1) {
    copy_(result, kept, lines, width_.output);
    kept = result;
  }
  if (counts == nullptr) return;
  const std::array fraction = {kept, rowMajorPlane(counts, width_.output)};
  machine_->isa.floatFunction(Function::Div)(result, fraction.data(), lines, width_.output);
}

}  // namespace mir::cpu
