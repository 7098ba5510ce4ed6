#include "runtime/fallback_kernel.h"

#include <algorithm>

#include "mir/support/memory.h"
#include "mir/support/strided.h"

namespace mir {
namespace {

// A host copy of the memory that a view spans, or the memory itself if the device is the host.
class HostWindow {
 public:
  HostWindow(const BoundView& view, Device& device)
      : view_(view), device_(device), origin_(view.data) {
    if (device.sharesHostMemory() || view.size() == 0) return;
    int64_t lowest = 0;
    int64_t highest = 0;
    for (int axis = 0; axis < view.rank; ++axis) {
      const int64_t reach = (view.shape[axis] - 1) * view.strides[axis];
      lowest += std::min<int64_t>(reach, 0);
      highest += std::max<int64_t>(reach, 0);
    }
    const auto width = static_cast<int64_t>(bytesOf(view.element));
    start_ = view.data + lowest * width;
    bytes_ = (highest - lowest + 1) * width;
    copy_ = allocateBytes(bytes_);
    origin_ = copy_.get() - lowest * width;
    device.download(copy_.get(), start_, bytes_);
  }

  Tensor read() const {
    Tensor tensor(view_.element, {view_.shape.begin(), view_.shape.begin() + view_.rank});
    copyStrided(tensor.shape(), bytesOf(view_.element), origin_, view_.strides, tensor.data(),
                denseStrides(tensor.shape()));
    return tensor;
  }

  void write(const Tensor& tensor) const {
    copyStrided(tensor.shape(), bytesOf(view_.element), tensor.data(), denseStrides(tensor.shape()),
                origin_, view_.strides);
    if (copy_) device_.upload(start_, copy_.get(), bytes_);
  }

 private:
  const BoundView& view_;
  Device& device_;
  std::byte* origin_;
  std::byte* start_ = nullptr;
  size_t bytes_ = 0;
  std::shared_ptr<std::byte> copy_;
};

// A step broadcasts an integer layer's zero points to its result, but the operation's type rule
// asks which axes they vary along.
bool isZeroPoint(const Op& op, size_t operand) {
  const bool isIntegerLayer = std::holds_alternative<ops::IntegerProduct>(op) ||
                              std::holds_alternative<ops::IntegerConv>(op);
  return isIntegerLayer && (operand == 2 || operand == 3);
}

BoundView withoutRepeats(BoundView view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = std::min<int64_t>(view.shape[axis], 1);
  }
  return view;
}

class FallbackKernel : public Kernel {
 public:
  FallbackKernel(Op op, Evaluator evaluator) : op_(std::move(op)), evaluator_(evaluator) {}

  void run(const Launch& launch) const override {
    std::vector<Tensor> operands;
    for (const BoundView& view : launch.operands) {
      const bool isRepeated = isZeroPoint(op_, operands.size());
      operands.push_back(copyToHost(isRepeated ? withoutRepeats(view) : view, launch.device));
    }
    const std::vector<Tensor> results = evaluator_(substitute(op_, launch.bindings), operands);
    for (size_t i = 0; i < results.size(); ++i)
      HostWindow(launch.results[i], launch.device).write(results[i]);
  }

 private:
  Op op_;
  Evaluator evaluator_;
};

}  // namespace

Tensor copyToHost(const BoundView& view, Device& device) { return HostWindow(view, device).read(); }

std::unique_ptr<Kernel> makeFallbackKernel(const Step& step, Evaluator evaluator) {
  return std::make_unique<FallbackKernel>(step.op, evaluator);
}

}  // namespace mir
