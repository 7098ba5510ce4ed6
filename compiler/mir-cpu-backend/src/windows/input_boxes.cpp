#include "windows/input_boxes.h"

#include <cstring>
#include <numeric>

#include "integers/epilogue.h"
#include "mir/support/format.h"

namespace mir::cpu {
namespace {

// Each of `starts`, followed by `count` - 1 more that lie `distance` apart.
std::vector<int64_t> repeated(const std::vector<int64_t>& starts, int64_t count, int64_t distance) {
  std::vector<int64_t> all;
  all.reserve(starts.size() * count);
  for (const int64_t start : starts) {
    for (int64_t i = 0; i < count; ++i) all.push_back(start + i * distance);
  }
  return all;
}

}  // namespace

InputBoxes::InputBoxes(const ops::Window& window, const Launch& launch, int64_t channels,
                       int64_t mostRows)
    : x_(launch.operands[0]), channels_(channels) {
  readAxes(window, launch);
  layOut(mostRows);
  for (const Axis& axis : axes_) {
    rowStarts_ = repeated(rowStarts_, axis.count, axis.stride / axis.step * axis.pitch);
    tapStarts_ = repeated(tapStarts_, axis.kernel, axis.dilation / axis.step * axis.pitch);
  }
}

void InputBoxes::readAxes(const ops::Window& window, const Launch& launch) {
  bool isPointwise = true;
  int64_t area = 1;
  for (size_t i = 0; i < window.strides.size(); ++i) {
    const Axis axis = {.input = x_.shape[i + 2],
                       .inputStride = x_.strides[i + 2],
                       .output = launch.results[0].shape[i + 2],
                       .kernel = launch.operands[1].shape[i + 2],
                       .stride = window.strides[i],
                       .dilation = window.dilations[i],
                       .padBefore = window.padsBefore[i].evaluate(launch.bindings)};
    isPointwise = isPointwise && axis.kernel == 1 && axis.stride == 1 && axis.padBefore == 0 &&
                  axis.input == axis.output;
    area *= axis.output;
    axes_.push_back(axis);
  }
  int64_t pitch = x_.shape[1];
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    if (axis->input > 1 && axis->inputStride != pitch) return;
    pitch *= axis->input;
  }
  if (!isPointwise) return;
  axes_ = {{.input = area, .inputStride = x_.shape[1], .output = area}};
  // A microkernel reads whole words.
  isInPlace_ =
      x_.element == ElementType::U8 && channels_ == x_.shape[1] && channels_ % kSumBytes == 0;
}

// A box has whole lines, or a part of one, so that its positions follow each other.
void InputBoxes::layOut(int64_t mostRows) {
  constexpr double kMostElements = 1e12;
  count_ = x_.shape[0];
  size_ = channels_;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    axis->count = evenPart(axis->output, std::max<int64_t>(mostRows, 1));
    mostRows = axis->count == axis->output ? mostRows / axis->count : 1;
    count_ *= ceilDivide(axis->output, axis->count);
    axis->step = std::max<int64_t>(
        std::gcd(axis->count > 1 ? axis->stride : 0, axis->kernel > 1 ? axis->dilation : 0), 1);
    axis->pitch = size_;
    const int64_t span = axis->spanOf(axis->count);
    if (static_cast<double>(size_) * static_cast<double>(span) > kMostElements)
      fail("its windows, with their padding, span too much memory");
    size_ *= span;
  }
}

InputBoxes::Box InputBoxes::operator[](int64_t index) const {
  Box box;
  int64_t positions = 1;
  for (size_t i = axes_.size(); i-- > 0;) {
    const Axis& axis = axes_[i];
    const int64_t boxes = ceilDivide(axis.output, axis.count);
    box.first[i] = index % boxes * axis.count;
    box.counts[i] = std::min(axis.count, axis.output - box.first[i]);
    box.firstRow += box.first[i] * positions;
    box.rows *= box.counts[i];
    index /= boxes;
    positions *= axis.output;
  }
  box.image = index;
  box.firstRow += index * positions;
  return box;
}

template <class T>
void InputBoxes::fill(size_t number, const Box& box, T* to, const T* from, T padding) const {
  const Axis& axis = axes_[number];
  const int64_t start = box.first[number] * axis.stride - axis.padBefore;
  const int64_t span = axis.spanOf(box.counts[number]);
  const auto countBelow = [&](int64_t limit) {
    return limit <= start ? 0 : std::min(ceilDivide(limit - start, axis.step), span);
  };
  const int64_t first = countBelow(0);
  const int64_t last = countBelow(axis.input);
  std::fill_n(to, first * axis.pitch, padding);
  std::fill_n(to + last * axis.pitch, (span - last) * axis.pitch, padding);
  if (first == last) return;

  const int64_t distance = axis.step * axis.inputStride;
  to += first * axis.pitch;
  from += start * axis.inputStride + first * distance;
  const bool isInnermost = number + 1 == axes_.size();
  if (isInnermost && distance == channels_)
    return void(std::memcpy(to, from, (last - first) * channels_ * sizeof(T)));
  for (int64_t i = 0; i < last - first; ++i) {
    if (isInnermost) {
      std::memcpy(to + i * channels_, from + i * distance, channels_ * sizeof(T));
    } else {
      fill(number + 1, box, to + i * axis.pitch, from + i * distance, padding);
    }
  }
}

std::span<const uint8_t> InputBoxes::read(const InstructionSet& isa, const Box& box,
                                          int64_t firstChannel, uint8_t zeroPoint,
                                          uint8_t* buffer) const {
  const auto* x = reinterpret_cast<const uint8_t*>(x_.data);
  if (channels_ == 0) return {buffer, 0};
  if (isInPlace_) return {x + box.firstRow * channels_, static_cast<size_t>(box.rows * channels_)};
  const uint8_t flip = flipOf(x_.element);
  fill<uint8_t>(0, box, buffer, x + box.image * x_.strides[0] + firstChannel, zeroPoint ^ flip);
  const int64_t bytes = axes_[0].spanOf(box.counts[0]) * axes_[0].pitch;
  if (flip != 0) isa.integers.flipSigns(buffer, buffer, bytes);
  return {buffer, static_cast<size_t>(bytes)};
}

std::optional<int64_t> InputBoxes::placeInInput(const Box& box) const {
  int64_t place = box.image * x_.strides[0];
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    const int64_t start = box.first[i] * axis.stride - axis.padBefore;
    const int64_t span = axis.spanOf(box.counts[i]);
    if (start < 0 || start + (span - 1) * axis.step >= axis.input) return std::nullopt;
    if (span > 1 && axis.pitch != axis.step * axis.inputStride) return std::nullopt;
    place += start * axis.inputStride;
  }
  return place;
}

const float* InputBoxes::read(const Box& box, float* buffer) const {
  const auto* x = reinterpret_cast<const float*>(x_.data);
  if (const std::optional<int64_t> place = placeInInput(box)) return x + *place;
  fill(0, box, buffer, x + box.image * x_.strides[0], 0.0F);
  return buffer;
}

}  // namespace mir::cpu
