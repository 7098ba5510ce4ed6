#pragma once

#include "kernels/windows.h"

namespace mir::cuda {

/// A convolution through cuDNN.
class DnnConv {
 public:
  explicit DnnConv(ElementType element);

  /// The result and the filters must be dense and channels-last. False leaves it to another way.
  bool tryEnqueue(Queue queue, const BoundView& result, const Sliding& sliding) const;

 private:
  BoundView withChannelsPadded(Queue& queue, const BoundView& view) const;

  GeneratedKernel padToFour_;
  GeneratedKernel padToVectors_;
};

}  // namespace mir::cuda
