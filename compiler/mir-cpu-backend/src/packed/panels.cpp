#include "packed/panels.h"

#include <cstring>

#include "elementwise/conversion.h"
#include "loops/plane.h"
#include "mir/support/format.h"
#include "weights.h"

namespace mir::cpu {
namespace {

using enum ElementType;

// The numbers of one step, which start at bit 0 of `packed`, each in a byte of its own.
template <int kBits>
uint32_t spread(const uint8_t* packed) {
  uint32_t word = 0;
  std::memcpy(&word, packed, kBits / 2);
  if (kBits == 8) return word;
  if (kBits == 4) {
    word = (word | word << 8) & 0x00FF00FF;
    return (word | word << 4) & 0x0F0F0F0F;
  }
  word = (word | word << 12) & 0x000F000F;
  return (word | word << 6) & 0x03030303;
}

template <int kBits>
void packNumbers(std::byte* to, const BoundView& weights, int64_t lanes) {
  constexpr int kFields = 8 / kBits;
  constexpr int kStepBytes = kBits / 2;
  const int64_t steps = weights.shape[1] * weights.shape[2] / kStepBytes;
  const int64_t stepWords = kPackedVectors / kFields * lanes;
  for (int64_t column = 0; column < weights.shape[0]; ++column) {
    const int64_t panel = column / (kPackedVectors * lanes);
    const int64_t vector = column / lanes % kPackedVectors;
    const int64_t shift = vector % kFields * kBits;
    const auto* from = reinterpret_cast<const uint8_t*>(weights.data) + column * steps * kStepBytes;
    auto* words = reinterpret_cast<uint32_t*>(to) + panel * steps * stepWords;
    words += vector / kFields * lanes + column % lanes;
    for (int64_t step = 0; step < steps; ++step)
      words[step * stepWords] |= spread<kBits>(from + step * kStepBytes) << shift;
  }
}

// [columns, blocks]  ->  [panels, blocks, width]
std::shared_ptr<const std::byte> packParameters(const InstructionSet& isa, const Weights& given,
                                                ElementType type, int64_t width) {
  const BoundView& view = given.view();
  const int64_t columns = view.shape[0];
  const int64_t blocks = view.shape[1];
  const auto pack = [&](std::byte* to) {
    const Conversion convert(isa, view.element, type);
    const Plane byBlock = {view.data, view.strides[1], view.strides[0]};
    for (int64_t column = 0; column < columns; column += width) {
      convert(rowMajorPlane(to + column * blocks * widthOf(type), width),
              offset(byBlock, widthOf(view.element), 0, column), blocks,
              std::min(width, columns - column));
    }
  };
  return given.packed(fmt::format("blocks of {} columns in {}", width, nameOf(type)),
                      roundUp(columns, width) * blocks * bytesOf(type), pack);
}

bool areAllEqual(const BoundView& bytes) {
  return std::memcmp(bytes.data, bytes.data + 1, bytes.size() - 1) == 0;
}

}  // namespace

PackedPanels::PackedPanels(const ops::PackedProduct& op, const Request& request)
    : width_(kPackedVectors * request.machine.isa.lanes) {
  const InstructionSet& isa = request.machine.isa;
  const auto constantAt = [&](size_t operand) {
    const View& view = request.step.operands[operand];
    const std::optional<Weights> found =
        Weights::find(request.plan, view, static_cast<int>(view.type.rank()));
    if (!found) fail("packed weights must be constants");
    return *found;
  };

  const Weights numbers = constantAt(1);
  const BoundView& view = numbers.view();
  const auto pack = op.bits == 2 ? packNumbers<2> : op.bits == 4 ? packNumbers<4> : packNumbers<8>;
  numbers_ = numbers.packed(fmt::format("{}-bit panels of {} columns", op.bits, width_),
                            roundUp(view.shape[0], width_) * view.shape[1] * view.shape[2],
                            [&](std::byte* to) { pack(to, view, isa.lanes); });
  scales_ = packParameters(isa, constantAt(2), F32, width_);
  first_ = {.numbers = reinterpret_cast<const uint8_t*>(numbers_.get()),
            .scales = reinterpret_cast<const float*>(scales_.get()),
            .bits = op.bits,
            .blocks = view.shape[1],
            .stepsPerBlock = op.block / kPackedStep};

  const Weights zeros = constantAt(3);
  if (zeros.view().element != U8) {
    zeros_ = packParameters(isa, zeros, F32, width_);
    first_.floatZeros = reinterpret_cast<const float*>(zeros_.get());
  } else if (areAllEqual(zeros.view())) {
    first_.commonZero = std::to_integer<uint8_t>(*zeros.view().data);
  } else {
    zeros_ = packParameters(isa, zeros, U8, width_);
    first_.byteZeros = reinterpret_cast<const uint8_t*>(zeros_.get());
  }
}

PackedPanel PackedPanels::operator[](int64_t index) const {
  const int64_t blocks = index * width_ * first_.blocks;
  PackedPanel panel = first_;
  panel.numbers += blocks * first_.stepsPerBlock * first_.bits / 2;
  panel.scales += blocks;
  if (panel.byteZeros != nullptr) panel.byteZeros += blocks;
  if (panel.floatZeros != nullptr) panel.floatZeros += blocks;
  return panel;
}

}  // namespace mir::cpu
