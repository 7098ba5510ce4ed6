#include "windows/conv.h"

#include "mir/support/strided.h"
#include "subnormals.h"
#include "windows/winograd.h"

namespace mir::cpu {
namespace {

std::span<const int64_t> kernelOf(const BoundView& weights) {
  return std::span(weights.shape).subspan(2, weights.rank - 2);
}

bool isDepthwise(const ops::Conv& op, const Type& filters) {
  // A lone channel fills the vectors only if its windows are neighbours.
  const bool fillsVectors = op.groups > 1 || op.window.strides.back() == 1;
  const Dim& size = filters.shape[1];
  const bool isSmall = size == 1 || (op.groups > 1 && (size == 2 || size == 4));
  return fillsVectors && isSmall && filters.shape[0] == size * op.groups;
}

KernelPointer chooseKernel(const ops::Conv& op, const Request& request,
                           const std::optional<Weights>& weights) {
  const View& filters = request.step.operands[1];
  const auto* winograd = dynamic_cast<const Winograd*>(request.step.origin->algorithm());
  if (winograd != nullptr && weights) return makeWinogradConv(op, request, *weights, *winograd);
  if (request.element(0) == ElementType::F32 && isDepthwise(op, filters.type))
    return makeDepthwiseConv(op, request, weights);
  if (suitsDirectConv(op, request)) return makeDirectConv(op, request, weights);
  return makePatchConv(op, request, weights);
}

KernelPointer makeConv(const ops::Conv& op, const Request& request) {
  const View& filters = request.step.operands[1];
  if (laneOf(filters.type.element) != ElementType::F32) return nullptr;
  const std::optional<Weights> weights =
      Weights::find(request.plan, filters, static_cast<int>(filters.type.rank()));
  return flushingIfDecayed(chooseKernel(op, request, weights), weights);
}

}  // namespace

std::vector<KernelRow> convolutionKernels() {
  return {kernelFor(makeConv, {.orderOfOperand = contiguousChannels, .writesChannelsLast = true})};
}

Filters::Layout panelsByGroup(const Packer& packer, int64_t groups) {
  const auto bytes = [&packer, groups](const Filters::Matrix& filters) {
    return groups * packer.packedBytes(filters.depth, filters.count / groups);
  };
  const auto arrange = [&packer, groups](std::byte* to, const Filters::Matrix& filters) {
    const int64_t columns = filters.count / groups;
    for (int64_t group = 0; group < groups; ++group) {
      const Plane b = transposed(offset(filters.elements, kFloatBytes, group * columns, 0));
      packer.packRight(to, b, filters.depth, columns);
      to += packer.packedBytes(filters.depth, columns);
    }
  };
  return {std::to_string(groups) + " groups in " + packer.layout(), bytes, arrange};
}

ConvLoops::ConvLoops(const ops::Window& op, const Launch& launch)
    : window(op, kernelOf(launch.operands[1]), launch),
      outer(launch.operands.subspan(kFirstExtraOfConv), launch.results[0]),
      channels(outer.along(1)) {
  outer.push(outer.along(0));
  outer.pushAxes(2, launch.results[0].rank);
  positions = outer.pop();
}

Filters::Filters(const Request& request, const std::optional<Weights>& constant, Layout layout)
    : layout_(std::move(layout)), load_(request.machine.isa, request.element(1), ElementType::F32) {
  if (!constant) return;
  const BoundView& weights = constant->view();
  arranged_ = constant->packed(layout_.name, arrangedBytes(weights), [&](std::byte* to) {
    std::vector<float> staging(weights.size());
    arrange(to, weights, staging.data());
  });
}

int64_t Filters::depthOf(const BoundView& weights) {
  return weights.shape[1] * elementCount(kernelOf(weights));
}

size_t Filters::arrangedBytes(const BoundView& weights) const {
  return layout_.bytes({.count = weights.shape[0], .depth = depthOf(weights)});
}

size_t Filters::workspaceBytes(const BoundView& weights) const {
  if (areConstant()) return 0;
  return alignedSize(arrangedBytes(weights)) + Scratch::bytesFor<float>(weights.size());
}

const std::byte* Filters::get(const BoundView& weights, std::byte* workspace) const {
  if (areConstant()) return arranged_.get();
  std::byte* staging = workspace + alignedSize(arrangedBytes(weights));
  arrange(workspace, weights, reinterpret_cast<float*>(staging));
  return workspace;
}

void Filters::arrange(std::byte* to, const BoundView& weights, float* staging) const {
  const int64_t count = weights.shape[0];
  const int64_t channels = weights.shape[1];
  const int64_t depth = depthOf(weights);
  float* next = staging;
  forEachIndex(kernelOf(weights), [&](std::span<const int64_t> tap) {
    const int64_t start = offsetOf(tap, std::span(weights.strides).subspan(2));
    const Plane from = {.data = weights.data + start * widthOf(weights.element),
                        .row = weights.strides[0],
                        .column = weights.strides[1]};
    load_(rowMajorPlane(next, depth), from, count, channels);
    next += channels;
  });
  layout_.arrange(to, {.elements = rowMajorPlane(staging, depth), .count = count, .depth = depth});
}

}  // namespace mir::cpu
