#include "epilogue.h"
#include "kernels/kernels.h"
#include "kernels/matrices.h"
#include "wide_gemm.h"

namespace mir::cpu {
namespace {

constexpr int64_t kBlock = 256;

class WideProductKernel : public Kernel {
 public:
  WideProductKernel(const Machine& machine, const ops::FullyConnected& op, const Step& step)
      : machine_(machine),
        type_(step.operands[0].type.element),
        scale_(op.scale),
        epilogue_(machine.simd, op.epilogue, type_, 1, std::span(step.operands).subspan(2),
                  std::nullopt) {}

  size_t workspaceBytes(const Launch& /*launch*/) const override {
    return Scratch::total(machine_, bytesPerWorker());
  }

  void run(const Launch& launch) const override {
    const Matrices matrices(launch, 1);
    const size_t count = launch.operands.size();
    const auto width = static_cast<int64_t>(bytesOf(type_));
    const int64_t depth = lastExtent(launch.operands[0]);
    const int64_t across = ceilDivide(matrices.columns(), kBlock);
    const int64_t blocks = ceilDivide(matrices.rows(), kBlock) * across;
    const auto work = static_cast<double>(std::min(matrices.rows(), kBlock) *
                                          std::min(matrices.columns(), kBlock) * depth);
    machine_.forRanges(
        matrices.count() * blocks, 2 * work, [&](int64_t first, int64_t last, int worker) {
          Nest::Planes planes;
          Scratch scratch(launch.workspace, bytesPerWorker(), worker);
          const Plane sums = rowMajorPlane(scratch.take<double>(kBlock * kBlock), kBlock);
          for (int64_t task = first; task < last; ++task) {
            matrices.locate(task / blocks, planes);
            const int64_t row = task % blocks / across * kBlock;
            const int64_t column = task % across * kBlock;
            const int64_t rows = std::min(kBlock, matrices.rows() - row);
            const int64_t columns = std::min(kBlock, matrices.columns() - column);
            multiplyWide(type_, sums, offset(planes[0], width, row, 0),
                         offset(planes[1], width, 0, column), rows, columns, depth, scale_);
            epilogue_.complete(planes[count], sums, std::span(planes).subspan(2, count - 2), row,
                               column, rows, columns, scratch);
          }
        });
  }

 private:
  size_t bytesPerWorker() const {
    return Scratch::bytesFor<double>(kBlock * kBlock) + epilogue_.scratchBytes();
  }

  const Machine& machine_;
  ElementType type_;
  double scale_;
  Epilogue epilogue_;
};

}  // namespace

KernelPointer makeWideProduct(const Machine& machine, const ops::FullyConnected& op,
                              const Step& step) {
  return std::make_unique<WideProductKernel>(machine, op, step);
}

}  // namespace mir::cpu
