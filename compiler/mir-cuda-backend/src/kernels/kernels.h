#pragma once

#include <memory>

#include "kernels/queued_kernel.h"

/// A kernel for each op that has one. The step's types are supported; null declines the rest of it.
namespace mir::cuda {

std::unique_ptr<QueuedKernel> makeKernel(const ops::Elementwise& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Bitcast& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Gather& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Scatter& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::UpdateCache& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Reduce& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Cumulative& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::TopK& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Pool& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::FullyConnected& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::PackedProduct& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Conv& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Softmax& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Norm& op, const Step& step);
std::unique_ptr<QueuedKernel> makeKernel(const ops::Attention& op, const Step& step);

}  // namespace mir::cuda
