#include "products/wide_product.h"

#include "gemm/epilogue.h"
#include "products/matrices.h"
#include "products/wide_gemm.h"

namespace mir::cpu {
namespace {

constexpr int64_t kBlock = 256;

class WideProductKernel : public Kernel {
 public:
  WideProductKernel(const ops::FullyConnected& op, const Request& request)
      : machine_(request.machine),
        type_(request.element(0)),
        scale_(op.scale),
        epilogue_(machine_.isa, op.epilogue, type_, 1, request.extras(2), std::nullopt) {}

  size_t workspaceBytes(const Launch& /*launch*/) const override {
    return machine_.workspaceFor(bytesPerWorker());
  }

  void run(const Launch& launch) const override {
    const Matrices matrices(launch, 1);
    const size_t count = launch.operands.size();
    const int64_t width = widthOf(type_);
    const int64_t depth = lastExtent(launch.operands[0]);
    const int64_t across = ceilDivide(matrices.columns(), kBlock);
    const int64_t blocks = ceilDivide(matrices.rows(), kBlock) * across;
    const auto work = static_cast<double>(std::min(matrices.rows(), kBlock) *
                                          std::min(matrices.columns(), kBlock) * depth);
    const auto multiplyBlocks = [&](int64_t first, int64_t last, int worker) {
      LoopNest::Planes planes;
      Scratch scratch(launch.workspace, bytesPerWorker(), worker);
      const Plane sums = rowMajorPlane(scratch.take<double>(kBlock * kBlock), kBlock);
      for (int64_t task = first; task < last; ++task) {
        matrices.locate(task / blocks, planes);
        Part part = {.row = task % blocks / across * kBlock, .column = task % across * kBlock};
        part.rows = std::min(kBlock, matrices.rows() - part.row);
        part.columns = std::min(kBlock, matrices.columns() - part.column);
        const Plane a = offset(planes[0], width, part.row, 0);
        const Plane b = offset(planes[1], width, 0, part.column);
        multiplyWide(type_, sums, a, b, part.rows, part.columns, depth, scale_);
        epilogue_.complete(planes[count], sums, std::span(planes).subspan(2, count - 2), part,
                           scratch);
      }
    };
    machine_.forRanges(matrices.count() * blocks, 2 * work, multiplyBlocks);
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

KernelPointer makeWideProduct(const ops::FullyConnected& op, const Request& request) {
  return std::make_unique<WideProductKernel>(op, request);
}

}  // namespace mir::cpu
