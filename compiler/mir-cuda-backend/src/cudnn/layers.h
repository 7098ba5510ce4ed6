#pragma once

#include "cudnn/descriptor.h"
#include "runtime/dnn.h"

/// Our layers, as operations of cuDNN's graphs.
namespace mir::cuda {

/// The tensors of an operation are numbered from 1, in this order. An attention's scale follows
/// them, and lies on the host.
std::vector<BoundView> tensorsOf(const DnnConvolution& layer);
std::vector<BoundView> tensorsOf(const DnnAttention& layer);

/// All that the layer's description depends on.
std::vector<int64_t> keyOf(const DnnConvolution& layer);
std::vector<int64_t> keyOf(const DnnAttention& layer);

Descriptor describe(const DnnConvolution& layer);
Descriptor describe(const DnnAttention& layer);

}  // namespace mir::cuda
