#include "packer.h"

#include "mir/support/format.h"
#include "nest.h"

namespace mir::cpu {
namespace {

using enum ElementType;

// The elements of each side's words, in the order of Words.
constexpr std::array<ElementType, kWordKinds> kLeftTypes = {F32, F32, BF16, I16, U8, U8};
constexpr std::array<ElementType, kWordKinds> kRightTypes = {F32, BF16, BF16, I16, I8, I8};

int64_t widthOf(ElementType type) { return static_cast<int64_t>(bytesOf(type)); }
ElementType rightTypeOf(Words words) { return kRightTypes[static_cast<int>(words)]; }

}  // namespace

bool fitsWords(ElementType type) { return laneOf(type) == F32 || type == I8 || type == U8; }

Words chooseWords(const Machine& machine, ElementType a, ElementType b, bool isConstant) {
  if (isInteger(a))
    return a == U8 && b == I8 && machine.has(Words::ByteQuads) ? Words::ByteQuads
                                                               : Words::ShortPairs;
  if (!isConstant || b == F16 || (b == F32 && !machine.roundsToBf16)) return Words::Floats;
  // The instruction treats subnormals as zero, so even a bfloat16 model must ask for it.
  return machine.roundsToBf16 && machine.has(Words::BrainPairs) ? Words::BrainPairs
                                                                : Words::WidenedPairs;
}

Packer::Packer(const Simd& simd, Words words, ElementType a, ElementType b)
    : simd_(simd),
      words_(words),
      aType_(a),
      bType_(b),
      leftType_(kLeftTypes[static_cast<int>(words)]),
      leftWidth_(widthOf(leftType_)),
      rightWidth_(widthOf(rightTypeOf(words))),
      bWidth_(widthOf(b)),
      perWord_(4 / rightWidth_),
      readA_(simd, a, leftType_),
      readB_(simd, b, rightTypeOf(words)) {}

std::string Packer::layout() const {
  return fmt::format("{} panels of {}", nameOf(rightTypeOf(words_)), simd_.panelWidth);
}

void Packer::packRight(float* packed, const Plane& b, int64_t depth, int64_t columns) const {
  if (words_ == Words::Floats && bType_ == F32 && b.column == 1)
    return simd_.packPanels(packed, floatsOf(b), b.row, depth, columns);
  const int64_t panel = simd_.panelWidth;
  for (int64_t column = 0; column < columns; column += panel) {
    auto* to = reinterpret_cast<std::byte*>(packed + column * wordsIn(depth));
    // Row k fills part k % perWord of the words. Parts past the depth meet zeros of a.
    for (int64_t part = 0; part < perWord_; ++part) {
      const Plane from = offset(b, bWidth_, part, column);
      readB_({to + part * rightWidth_, perWord_ * panel, perWord_},
             {from.data, perWord_ * from.row, from.column}, wordsIn(depth - part),
             std::min(panel, columns - column));
    }
  }
}

bool Packer::readsInPlace(const Plane& a, int64_t depth) const {
  return !convertsLeft() && a.column == 1 && wordsIn(depth) * perWord_ == depth &&
         a.row * leftWidth_ % 4 == 0 && reinterpret_cast<uintptr_t>(a.data) % 4 == 0;
}

void Packer::packLeft(float* to, int64_t pitch, const Plane& a, int64_t rows, int64_t depth) const {
  for (int64_t row = 0; wordsIn(depth) * perWord_ != depth && row < rows; ++row)
    to[row * pitch + leftWords(wordsIn(depth)) - 1] = 0;
  readA_(rowMajorPlane(to, pitch * 4 >> (leftWidth_ / 2)), a, rows, depth);
}

}  // namespace mir::cpu
