#include "byte_runs.h"
#include "gemm.h"
#include "kernels/kernels.h"
#include "kernels/matrices.h"
#include "kernels/weights.h"
#include "mir/ir/op_traits.h"
#include "small_gemm.h"

namespace mir::cpu {
namespace {

// The right operand, arranged once if it is constant.
struct RightOperand {
  Words words;
  std::shared_ptr<const float> packed = {};
  std::optional<ByteRuns> runs = {};
};

RightOperand arrangeRight(const Machine& machine, const Step& step, const Plan& plan) {
  const ElementType aType = step.operands[0].type.element;
  const ElementType bType = step.operands[1].type.element;
  const std::optional<Weights> weights = Weights::find(plan, step.operands[1], 2);
  const Words words = chooseWords(machine, aType, bType, weights.has_value());
  if (!weights) return {words};

  const BoundView& view = weights->view();
  const Plane b = {view.data, view.strides[0], view.strides[1]};
  const int64_t depth = view.shape[0];
  const int64_t columns = view.shape[1];
  if (aType == ElementType::U8 && bType == ElementType::I8 && words != Words::ByteQuads &&
      machine.has(Words::ByteRuns)) {
    if (std::optional<ByteRuns> runs = ByteRuns::arrange(machine.simd, b, depth, columns))
      return {Words::ByteRuns, runs->packed(), std::move(runs)};
  }
  const Packer packer(machine.simd, words, aType, bType);
  return {words, weights->packed(packer.layout(), packer.packedSize(depth, columns),
                                 [&](float* to) { packer.packRight(to, b, depth, columns); })};
}

class FullyConnectedKernel : public Kernel {
 public:
  FullyConnectedKernel(const Machine& machine, const ops::FullyConnected& op, const Step& step,
                       const Plan& plan)
      : machine_(machine),
        right_(arrangeRight(machine, step, plan)),
        gemm_(machine, right_.words, step.operands[0].type.element, step.operands[1].type.element,
              Epilogue(machine.simd, op.epilogue, rawElementOf(op, step.operands[0].type.element),
                       op.scale, std::span(step.operands).subspan(2),
                       step.results[0].type.rank() - 1)),
        mayExchange_(!right_.packed && gemm_.epilogue().isSymmetric() &&
                     step.operands[0].type.element == step.operands[1].type.element),
        isPlain_(step.operands[0].type.element == ElementType::F32 &&
                 step.results[0].type.element == ElementType::F32 && !gemm_.epilogue().hasRest()) {}

  bool readsOperand(size_t index) const override { return index != 1 || !right_.packed; }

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
                           .packed = right_.packed.get(),
                           .runs = right_.runs ? right_.runs->runs() : nullptr,
                           .packedIsCold = true};
    const auto locate = [&](int64_t matrix, Nest::Planes& planes, Product& product) {
      matrices.locate(matrix, planes);
      for (size_t i = 0; exchanges && i <= count; ++i) planes[i] = transposed(planes[i]);
      product.a = planes[exchanges ? 1 : 0];
      product.b = planes[exchanges ? 0 : 1];
      product.result = planes[count];
      product.extras = std::span(planes).subspan(2, count - 2);
    };

    // Few rows take as long as several, because they wait for memory.
    const double work = static_cast<double>(std::max<int64_t>(sizes.rows, 4)) *
                        static_cast<double>(sizes.columns * (sizes.depth + 8));
    const int64_t tasks = machine_.tasksFor(work * static_cast<double>(matrices.count()));
    const Partition parts(machine_, sizes.rows, sizes.columns, ceilDivide(tasks, matrices.count()),
                          gemm_.packer().convertsLeft());
    const size_t bytes = bytesPerWorker(launch, matrices);
    const auto multiply = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace, bytes, worker);
      Nest::Planes planes;
      Product product = sizes;
      locate(0, planes, product);
      if (isPlain_ && parts.size() == 1 && SmallGemm::suits(product)) {
        const Finish finish = gemm_.epilogue().finishAt({}, 0, 0);
        SmallGemm small(machine_.simd, product, finish, scratch);
        for (int64_t matrix = first; matrix < last; ++matrix) {
          locate(matrix, planes, product);
          small.run(product.a, product.b, product.result);
        }
        return;
      }
      for (int64_t task = first; task < last; ++task) {
        locate(task / parts.size(), planes, product);
        gemm_.run(product, parts[task % parts.size()], scratch);
      }
    };
    machine_.forRanges(matrices.count() * parts.size(), work / static_cast<double>(parts.size()),
                       multiply);
  }

 private:
  size_t bytesPerWorker(const Launch& launch, const Matrices& matrices) const {
    const int64_t depth = lastExtent(launch.operands[0]);
    return std::max(
        {gemm_.scratchBytes(matrices.rows(), matrices.columns(), depth, right_.packed != nullptr),
         mayExchange_ ? gemm_.scratchBytes(matrices.columns(), matrices.rows(), depth, false) : 0,
         SmallGemm::scratchBytes()});
  }

  const Machine& machine_;
  RightOperand right_;
  Gemm gemm_;
  bool mayExchange_;
  bool isPlain_;
};

}  // namespace

KernelPointer makeFullyConnected(const Machine& machine, const ops::FullyConnected& op,
                                 const Step& step, const Plan& plan) {
  if (!fitsWords(step.operands[0].type.element)) return makeWideProduct(machine, op, step);
  return std::make_unique<FullyConnectedKernel>(machine, op, step, plan);
}

}  // namespace mir::cpu
