#include "integers/panels.h"

#include <cstring>

#include "gemm/gemm.h"
#include "integers/byte_runs.h"
#include "mir/support/format.h"

namespace mir::cpu {

int64_t ByteWeights::offsetOfTap(int64_t tap) const {
  int64_t offset = 0;
  for (size_t axis = kernel.size(); axis-- > 0;) {
    offset += tap % kernel[axis] * kernelStrides[axis];
    tap /= kernel[axis];
  }
  return offset;
}

PanelLayout::PanelLayout(const Microkernel& microkernel, const Sizes& sizes)
    : microkernel_(&microkernel),
      sizes_(sizes),
      panels_(ceilDivide(sizes.columns, microkernel.panelWidth)),
      segments_(sizes.taps / sizes.tapsPerSegment),
      segmentSteps_(ceilDivide(segmentDepth(), microkernel.depthStep)) {
  if (panelBytes() > INT32_MAX) fail("a sum of {} integers is too long", depth());
}

// More would take longer than a shorter run does.
int64_t PanelLayout::roomForOutliers() const {
  constexpr int64_t kStepsForEach = 4;
  return hasRuns() ? panels_ * segments_ * segmentSteps_ / kStepsForEach : 0;
}

int64_t PanelLayout::bytes() const {
  const int64_t words = panels_ * microkernel_->panelWidth + panels_ + 1;
  return alignedSize(panels_ * panelBytes() + words * sizeof(int32_t) + sizeof(Runs) +
                     roomForOutliers() * sizeof(Outlier));
}

std::string PanelLayout::name() const {
  return fmt::format("{}: panels of {} in {} segments", microkernel_->name,
                     microkernel_->panelWidth, segments_);
}

PanelLayout::Parts PanelLayout::partsOf(const std::byte* packed) const {
  Parts parts = {.panels = const_cast<std::byte*>(packed)};
  parts.columnSums = reinterpret_cast<int32_t*>(parts.panels + panels_ * panelBytes());
  parts.runs = reinterpret_cast<Runs*>(parts.columnSums + panels_ * microkernel_->panelWidth);
  parts.firstOutlierOfPanel = reinterpret_cast<int32_t*>(parts.runs + 1);
  parts.outliers = {reinterpret_cast<Outlier*>(parts.firstOutlierOfPanel + panels_ + 1),
                    static_cast<size_t>(roomForOutliers())};
  return parts;
}

int64_t PanelLayout::stagedPitch() const {
  return paddedPitchInBytes(segments_ * segmentSteps_ * microkernel_->depthStep);
}

size_t PanelLayout::packingScratchBytes() const {
  const int64_t elements = microkernel_->panelWidth * stagedPitch();
  return Scratch::bytesFor<uint8_t>(elements) + Scratch::bytesFor<int16_t>(elements);
}

// Copies each column's bytes into a row, in the order of the steps.
void PanelLayout::stage(uint8_t* to, const ByteWeights& weights, int64_t columns) const {
  const int64_t pitch = stagedPitch();
  const int64_t channels = sizes_.channels;
  const int64_t channelStride = weights.channelStride;
  const int64_t columnStride = weights.columnStride;
  for (int64_t tap = 0; tap < sizes_.taps; ++tap) {
    const int64_t segment = tap / sizes_.tapsPerSegment;
    uint8_t* first = to + segment * segmentSteps_ * microkernel_->depthStep +
                     tap % sizes_.tapsPerSegment * channels;
    const uint8_t* from = weights.data + weights.offsetOfTap(tap);
    if (channelStride == 1) {
      for (int64_t j = 0; j < columns; ++j)
        std::memcpy(first + j * pitch, from + j * columnStride, channels);
    } else if (std::abs(columnStride) < std::abs(channelStride)) {
      for (int64_t k = 0; k < channels; ++k) {
#pragma GCC unroll 8
        for (int64_t j = 0; j < columns; ++j)
          first[j * pitch + k] = from[j * columnStride + k * channelStride];
      }
    } else {
      for (int64_t j = 0; j < columns; ++j) {
#pragma GCC unroll 8
        for (int64_t k = 0; k < channels; ++k)
          first[j * pitch + k] = from[j * columnStride + k * channelStride];
      }
    }
  }
}

void PanelLayout::pack(const InstructionSet& isa, std::byte* to, const ByteWeights& weights,
                       Scratch scratch) const {
  const IntegerLoops& loops = isa.integers;
  const Parts parts = partsOf(to);
  std::fill(reinterpret_cast<std::byte*>(parts.columnSums), to + bytes(), std::byte{0});
  const int64_t width = microkernel_->panelWidth;
  const int64_t pitch = stagedPitch();
  auto* staged = scratch.take<uint8_t>(width * pitch);
  auto* widened = scratch.take<int16_t>(width * pitch);
  const bool widens = microkernel_->right == ElementType::I16;
  for (int64_t panel = 0; panel < panels_; ++panel) {
    ByteWeights part = weights;
    part.data += panel * width * weights.columnStride;
    std::fill_n(staged, width * pitch, weights.isSigned ? 0 : kSignBit);
    stage(staged, part, std::min(width, sizes_.columns - panel * width));
    if (weights.isSigned) loops.flipSigns(staged, staged, width * pitch);
    for (int64_t j = 0; j < width; ++j) {
      const int64_t sum = loops.sum(staged + j * pitch, pitch) - kSignBit * pitch;
      parts.columnSums[panel * width + j] = static_cast<int32_t>(sum);
    }
    if (widens) {
      loops.widen(widened, staged, width * pitch, kSignBit);
    } else {
      loops.flipSigns(staged, staged, width * pitch);
    }
    const void* words = widens ? static_cast<void*>(widened) : staged;
    isa.transpose(parts.panels + panel * panelBytes(), width, words,
                  pitch / microkernel_->depthStep, segments_ * segmentSteps_, width);
  }
  if (hasRuns()) arrangeRuns(isa, *this, parts);
}

}  // namespace mir::cpu
