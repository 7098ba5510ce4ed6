#include <algorithm>

#include "codegen/source.h"
#include "kernels/kernels.h"
#include "lowering.h"
#include "mir/cuda_backend.h"
#include "mir/ir/axes.h"
#include "mir/ops/traits.h"
#include "mir/plan/memory_plan.h"
#include "runtime/device.h"

namespace mir {
namespace cuda {
namespace {

// The two axes of a value that cuBLAS will see as a matrix, given what is done to it first.
std::array<int64_t, 2> matrixAxes(int64_t rank, const Axes& perm) {
  return perm.empty() ? std::array{rank - 2, rank - 1} : std::array{perm[rank - 2], perm[rank - 1]};
}

// Whether one of the axes is contiguous, and the other steps forwards.
bool isBlasMatrix(const View& view, std::array<int64_t, 2> axes) {
  const auto isLone = [&](int64_t axis) { return view.type.shape[axis] == 1; };
  const auto suits = [&](int64_t outer, int64_t inner) {
    return (isLone(inner) || view.strides[inner] == 1) &&
           (isLone(outer) || view.strides[outer].estimate() > 0);
  };
  return suits(axes[0], axes[1]) || suits(axes[1], axes[0]);
}

// `order`, with a matrix axis innermost.
Axes orderForBlas(Axes order, const Shape& shape, std::array<int64_t, 2> axes) {
  const auto innermost =
      std::find_if(order.rbegin(), order.rend(), [&](int64_t axis) { return shape[axis] != 1; });
  if (innermost == order.rend() || *innermost == axes[0] || *innermost == axes[1]) return order;
  const bool isVector = shape[axes[0]] == 1 || shape[axes[1]] == 1;
  if (isVector) return order;
  std::erase(order, axes[1]);
  order.push_back(axes[1]);
  return order;
}

// Such as those of a decoder's mask, which hold whole packs at one step and not at the next.
bool mayHaveGrowingRows(const Step& step, const Plan& plan) {
  const auto hasOpenRows = [](const View& view) {
    for (size_t axis = 0; axis < view.strides.size(); ++axis) {
      if (view.strides[axis] == 1 && !view.type.shape[axis].isConstant()) return true;
    }
    return false;
  };
  return !memoryOf(plan).caches.empty() &&
         (std::any_of(step.operands.begin(), step.operands.end(), hasOpenRows) ||
          std::any_of(step.results.begin(), step.results.end(), hasOpenRows));
}

std::optional<Axes> unlessDense(const View& view, const Axes& order) {
  return view.isDense(order) ? std::nullopt : std::optional(order);
}

std::optional<Axes> orderForConv(const Operation& conv, size_t operand, const View& view) {
  // The kernel itself pads an input of fewer channels, and a direct one reads them as they lie.
  constexpr int64_t kLeastChannels = 8;
  const Axes order = channelsLast(view.type.rank());
  if (operand == 1 && !hasThinGroups(conv)) return unlessDense(view, order);
  if (operand == 0 && view.strides[1] != 1 && view.type.shape[1].estimate() >= kLeastChannels)
    return order;
  return std::nullopt;
}

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options) : gpu_(std::make_shared<Gpu>(options)) {}

  std::string_view name() const override { return "cuda"; }
  std::unique_ptr<Device> createDevice() const override {
    return std::make_unique<CudaDevice>(gpu_);
  }

  std::vector<Rule> loweringRules() const override { return cuda::loweringRules(); }
  bool runsQuantized(const Operation& operation) const override {
    return operation.as<ops::IntegerProduct>() == nullptr &&
           operation.as<ops::IntegerConv>() == nullptr;
  }

  std::unique_ptr<Kernel> compile(const Step& step, const Plan& plan) const override {
    const auto isKnown = [](const View& view) { return isSupported(view.type.element); };
    if (!std::all_of(step.operands.begin(), step.operands.end(), isKnown) ||
        !std::all_of(step.results.begin(), step.results.end(), isKnown))
      return nullptr;
    std::unique_ptr<QueuedKernel> kernel = std::visit(
        [&](const auto& op) -> std::unique_ptr<QueuedKernel> {
          if constexpr (requires { makeKernel(op, step); }) return makeKernel(op, step);
          return nullptr;
        },
        step.op);
    if (kernel && mayHaveGrowingRows(step, plan)) kernel->ignoreWholePacks();
    return kernel;
  }

  std::optional<Axes> operandOrder(const Operation& operation, size_t operand,
                                   const View& view) const override {
    const int64_t rank = view.type.rank();
    if (operation.as<ops::PackedProduct>() != nullptr && operand > 0 &&
        operand < firstExtraOperand(operation.op()))
      return unlessDense(view, identityPermutation(rank));
    if (!isFloat(view.type.element)) return std::nullopt;
    const auto* product = operation.as<ops::FullyConnected>();
    if (product != nullptr && operand < 2) {
      const Axes& perm = operand == 0 ? product->permA : product->permB;
      if (!isBlasMatrix(view, matrixAxes(rank, perm)))
        return perm.empty() ? identityPermutation(rank) : perm;
    }
    if (operation.as<ops::Attention>() != nullptr && operand < 3 &&
        !isBlasMatrix(view, matrixAxes(rank, {})))
      return identityPermutation(rank);
    if (operation.as<ops::Conv>() != nullptr && operand < 2)
      return orderForConv(operation, operand, view);
    return std::nullopt;
  }

  Axes resultOrder(const Operation& operation, Axes suggested) const override {
    const Type& type = operation.result().type();
    const auto* product = operation.as<ops::FullyConnected>();
    if (product != nullptr && isFloat(operation.operand(0).element())) {
      return orderForBlas(std::move(suggested), type.shape,
                          matrixAxes(type.rank(), inverse(product->permResult)));
    }
    if (operation.as<ops::Attention>() != nullptr || operation.as<ops::PackedProduct>() != nullptr)
      return orderForBlas(std::move(suggested), type.shape, matrixAxes(type.rank(), {}));
    if (operation.as<ops::Conv>() != nullptr) return channelsLast(type.rank());
    return suggested;
  }

 private:
  std::shared_ptr<Gpu> gpu_;
};

}  // namespace
}  // namespace cuda

std::shared_ptr<const Backend> createCudaBackend(const CudaOptions& options) {
  return std::make_shared<cuda::CudaBackend>(options);
}

}  // namespace mir
