#pragma once

#include <memory>

#include "kernels/weights.h"
#include "machine.h"

/// One factory for each kind of step. The backend has checked that every element type has a lane
/// and that any formula is supported. Null leaves the step to the interpreter.
namespace mir::cpu {

using KernelPointer = std::unique_ptr<Kernel>;

KernelPointer makeElementwise(const Machine& machine, const ops::Elementwise& op, const Step& step);
KernelPointer makeGather(const Machine& machine, const ops::Gather& op, const Step& step);
KernelPointer makeScatter(const Machine& machine, const ops::Scatter& op, const Step& step);
KernelPointer makeCumulative(const Machine& machine, const ops::Cumulative& op, const Step& step);
KernelPointer makeReduce(const Machine& machine, const ops::Reduce& op, const Step& step);
KernelPointer makeSoftmax(const Machine& machine, const ops::Softmax& op, const Step& step);
KernelPointer makeNorm(const Machine& machine, const ops::Norm& op, const Step& step);
KernelPointer makePool(const Machine& machine, const ops::Pool& op, const Step& step);
KernelPointer makeConv(const Machine& machine, const ops::Conv& op, const Step& step,
                       const Plan& plan);
/// The two ways to do a Conv. Without `weights` the first arranges them on each run. The second is
/// null where it doesn't apply or wouldn't pay.
KernelPointer makeDirectConv(const Machine& machine, const ops::Conv& op, const Step& step,
                             const std::optional<Weights>& weights);
KernelPointer makeWinogradConv(const Machine& machine, const ops::Conv& op, const Step& step,
                               const Weights& weights);
KernelPointer makeFullyConnected(const Machine& machine, const ops::FullyConnected& op,
                                 const Step& step, const Plan& plan);
/// For float64 and for integers of more than 8 bits.
KernelPointer makeWideProduct(const Machine& machine, const ops::FullyConnected& op,
                              const Step& step);
KernelPointer makeAttention(const Machine& machine, const ops::Attention& op, const Step& step);

}  // namespace mir::cpu
