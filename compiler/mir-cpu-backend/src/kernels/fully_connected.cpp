#include "gemm.h"
#include "kernels/kernels.h"
#include "kernels/matrices.h"
#include "kernels/weights.h"

namespace mir::cpu {
namespace {

class FullyConnectedKernel : public Kernel {
 public:
  FullyConnectedKernel(const Machine& machine, const ops::FullyConnected& op, const Step& step,
                       const Plan& plan)
      : machine_(machine),
        gemm_(machine, step.operands[0].type.element, step.operands[1].type.element,
              Epilogue(machine.simd, op.epilogue, rawElementOf(op, step.operands[0].type.element),
                       op.scale, std::span(step.operands).subspan(2),
                       step.results[0].type.rank() - 1)) {
    if (const std::optional<Weights> weights = Weights::find(plan, step.operands[1], 2)) {
      const BoundView& b = weights->view();
      packed_ = weights->packed(
          "panels of " + std::to_string(machine.simd.panelWidth),
          gemm_.packedSize(b.shape[0], b.shape[1]), [&](float* to) {
            gemm_.pack(to, {b.data, b.strides[0], b.strides[1]}, b.shape[0], b.shape[1]);
          });
    }
    mayExchange_ = !packed_ && gemm_.epilogue().isSymmetric() &&
                   step.operands[0].type.element == step.operands[1].type.element;
  }

  bool readsOperand(size_t index) const override { return index != 1 || !packed_; }

  size_t workspaceBytes(const Launch& launch) const override {
    return Scratch::total(machine_, bytesPerWorker(launch, Matrices(launch, 1)));
  }

  void run(const Launch& launch) const override {
    const Matrices matrices(launch, 1);
    const size_t count = launch.operands.size();
    Nest::Planes firstPlanes;
    matrices.locate(0, firstPlanes);
    // Vectors run along the result's rows, so a result that lies the other way is computed as its
    // transpose, b' @ a'. So is a single column.
    const Plane& result = firstPlanes[count];
    const bool exchanges = mayExchange_ && matrices.rows() > 1 && result.row == 1 &&
                           (result.column != 1 || matrices.columns() == 1);
    const Product sizes = {.rows = exchanges ? matrices.columns() : matrices.rows(),
                           .columns = exchanges ? matrices.rows() : matrices.columns(),
                           .depth = lastExtent(launch.operands[0]),
                           .packed = packed_.get(),
                           .packedIsCold = true};

    // Few rows take as long as several, because they wait for memory.
    const double work = static_cast<double>(std::max<int64_t>(sizes.rows, 4)) *
                        static_cast<double>(sizes.columns * (sizes.depth + 8));
    const int64_t tasks = machine_.tasksFor(work * static_cast<double>(matrices.count()));
    const Partition parts(machine_.simd, sizes.rows, sizes.columns,
                          ceilDivide(tasks, matrices.count()));
    const size_t bytes = bytesPerWorker(launch, matrices);
    machine_.forRanges(matrices.count() * parts.size(), work / static_cast<double>(parts.size()),
                       [&](int64_t first, int64_t last, int worker) {
                         Nest::Planes planes;
                         Product product = sizes;
                         product.extras = std::span(planes).subspan(2, count - 2);
                         for (int64_t task = first; task < last; ++task) {
                           const int64_t matrix = parts.size() == 1 ? task : task / parts.size();
                           matrices.locate(matrix, planes);
                           for (size_t i = 0; exchanges && i <= count; ++i)
                             planes[i] = transposed(planes[i]);
                           product.a = planes[exchanges ? 1 : 0];
                           product.b = planes[exchanges ? 0 : 1];
                           product.result = planes[count];
                           gemm_.run(product, parts[task - matrix * parts.size()],
                                     Scratch(launch.workspace, bytes, worker));
                         }
                       });
  }

 private:
  size_t bytesPerWorker(const Launch& launch, const Matrices& matrices) const {
    const int64_t depth = lastExtent(launch.operands[0]);
    return std::max(
        gemm_.scratchBytes(matrices.rows(), matrices.columns(), depth, packed_ != nullptr),
        mayExchange_ ? gemm_.scratchBytes(matrices.columns(), matrices.rows(), depth, false) : 0);
  }

  const Machine& machine_;
  Gemm gemm_;
  std::shared_ptr<const float> packed_;
  bool mayExchange_ = false;
};

}  // namespace

KernelPointer makeFullyConnected(const Machine& machine, const ops::FullyConnected& op,
                                 const Step& step, const Plan& plan) {
  if (!Gemm::supports(step.operands[0].type.element)) return makeWideProduct(machine, op, step);
  return std::make_unique<FullyConnectedKernel>(machine, op, step, plan);
}

}  // namespace mir::cpu
