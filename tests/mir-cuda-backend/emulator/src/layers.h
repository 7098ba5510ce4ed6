#pragma once

#include "mir/tensor.h"

/// Convolution and attention, as cuDNN's manual defines them.
namespace emulator {

struct Array {
  std::byte* data;
  mir::ElementType element;
  mir::Extents shape;
  mir::Extents strides;

  double read(const mir::Extents& index) const;
  void write(const mir::Extents& index, double value) const;
};

/// The number of groups follows from the channels of the input and the filters.
struct Convolution {
  Array result, input, filters;
  mir::Extents strides, dilations, padsBefore, padsAfter;
};
void convolve(const Convolution& layer);

/// Each is [batch, head, position, feature]. Neighbouring heads may share their keys and values.
struct Attention {
  Array result, queries, keys, values;
  double scale;
};
void attend(const Attention& layer);

}  // namespace emulator
