#pragma once

#include <vector>

#include "machine.h"

namespace mir::cpu {

/// Cuts a convolution's positions into blocks, and gives the box of its channels-last input that
/// each block reads, with its padding around it. Within a box, each tap lies at one distance from
/// the start of every window, so no window needs gathering.
class InputBoxes {
 public:
  /// A box has `channels` of the input's, and serves at most `mostRows` positions of one image.
  InputBoxes(const ops::Window& window, const Launch& launch, int64_t channels, int64_t mostRows);

  int64_t count() const { return count_; }
  /// The elements of the largest.
  int64_t size() const { return size_; }
  std::span<const int64_t> rowStarts() const { return rowStarts_; }
  std::span<const int64_t> tapStarts() const { return tapStarts_; }

  struct Box {
    int64_t image = 0;
    std::array<int64_t, kMaxRank> first = {};
    std::array<int64_t, kMaxRank> counts = {};
    int64_t firstRow = 0;  ///< Among all the positions.
    int64_t rows = 1;
  };
  Box operator[](int64_t index) const;

  /// As unsigned bytes, where they lie or else in the buffer.
  std::span<const uint8_t> read(const InstructionSet& isa, const Box& box, int64_t firstChannel,
                                uint8_t zeroPoint, uint8_t* buffer) const;
  /// Likewise, for all the channels of a float32 input.
  const float* read(const Box& box, float* buffer) const;

 private:
  struct Axis {
    int64_t input;
    int64_t inputStride;
    int64_t output;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t padBefore = 0;
    int64_t count = 1;  // The positions of a whole box.
    int64_t step = 1;   // A box leaves out what lies between these, and no window reads.
    int64_t pitch = 0;  // In a box.

    int64_t spanOf(int64_t positions) const {
      return ((positions - 1) * stride + (kernel - 1) * dilation) / step + 1;
    }
  };

  void readAxes(const ops::Window& window, const Launch& launch);
  void layOut(int64_t mostRows);
  /// Where the box starts in the input, if it lies there as it would in the buffer.
  std::optional<int64_t> placeInInput(const Box& box) const;
  template <class T>
  void fill(size_t number, const Box& box, T* to, const T* from, T padding) const;

  const BoundView& x_;
  int64_t channels_;
  std::vector<Axis> axes_;
  bool isInPlace_ = false;
  int64_t count_ = 0;
  int64_t size_ = 0;
  std::vector<int64_t> rowStarts_ = {0};
  std::vector<int64_t> tapStarts_ = {0};
};

}  // namespace mir::cpu
