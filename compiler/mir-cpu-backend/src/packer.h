#pragma once

#include <string>

#include "conversion.h"
#include "machine.h"

namespace mir::cpu {

/// Whether a product of these types is the blocked one's to do: floats of up to 32 bits, and 8-bit
/// integers.
bool fitsWords(ElementType type);

/// The fastest words for a product, short of ByteRuns, which depends on the weights' values.
Words chooseWords(const Machine& machine, ElementType a, ElementType b, bool isConstant);

/// Converts the operands of a product into words.
class Packer {
 public:
  Packer(const Simd& simd, Words words, ElementType a, ElementType b);

  Words words() const { return words_; }
  /// The elements of the depth in each word of b.
  int64_t perWord() const { return perWord_; }
  /// It shifts, because small products would feel a division.
  int64_t wordsIn(int64_t depth) const { return (depth + perWord_ - 1) >> (perWord_ / 2); }
  /// The words of a that meet this many words of b.
  int64_t leftWords(int64_t words) const { return words * perWord_ * leftWidth_ / 4; }
  /// Tells packings apart.
  std::string layout() const;

  /// In words.
  int64_t packedSize(int64_t depth, int64_t columns) const {
    return wordsIn(depth) * roundUp(columns, simd_.panelWidth);
  }
  /// Arranges b as panels. If the words are bfloat16, `packed` must start as zeros.
  void packRight(float* packed, const Plane& b, int64_t depth, int64_t columns) const;

  bool convertsLeft() const { return aType_ != leftType_; }
  /// Whether the tiles can read these rows where they lie.
  bool readsInPlace(const Plane& a, int64_t depth) const;
  /// Copies a into rows that lie `pitch` words apart. The last word is filled up with zeros.
  void packLeft(float* to, int64_t pitch, const Plane& a, int64_t rows, int64_t depth) const;

 private:
  const Simd& simd_;
  Words words_;
  ElementType aType_;
  ElementType bType_;
  ElementType leftType_;
  int64_t leftWidth_;
  int64_t rightWidth_;
  int64_t bWidth_;
  int64_t perWord_;
  Conversion readA_;
  Conversion readB_;
};

}  // namespace mir::cpu
