#include "gemm/choice.h"
#include "gemm/small_gemm.h"
#include "kernels.h"
#include "mir/ops/traits.h"
#include "products/matrices.h"
#include "products/wide_product.h"
#include "subnormals.h"
#include "weights.h"

namespace mir::cpu {
namespace {

constexpr size_t kFirstExtra = 2;

// The microkernel of a step, with its right operand if that is constant.
struct Choice {
  const Microkernel* microkernel;
  std::shared_ptr<const std::byte> panels = {};
};

Choice packWeights(const Microkernel& microkernel, const Weights& weights, const Request& request) {
  const BoundView& view = weights.view();
  const Plane b = {view.data, view.strides[0], view.strides[1]};
  const int64_t depth = view.shape[0];
  const int64_t columns = view.shape[1];
  const Packer packer(request.machine.isa, microkernel, request.element(0), request.element(1));
  const auto pack = [&](std::byte* to) { packer.packRight(to, b, depth, columns); };
  return Choice{
      .microkernel = &microkernel,
      .panels = weights.packed(packer.layout(), packer.packedBytes(depth, columns), pack)};
}

std::optional<Choice> chooseMicrokernel(const ops::FullyConnected& op, const Request& request,
                                        const std::optional<Weights>& weights) {
  const ProductTypes types = {.a = request.element(0),
                              .b = request.element(1),
                              .sums = accumulatorOf(rawElementOf(op, request.element(0))),
                              .isRightConstant = weights.has_value()};
  const std::vector<const Microkernel*> suitable = microkernelsFor(request.machine, types);
  if (suitable.empty()) return std::nullopt;
  return weights ? packWeights(*suitable[0], *weights, request) : Choice{suitable[0]};
}

struct ProductSchedule {
  Matrices matrices;
  /// Whether each product is computed as its transpose, b' @ a'.
  bool isTransposed = false;
  Product sizes = {};
  Partition parts = {};
  double workPerPart = 0;
  bool isSmall = false;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class FullyConnectedKernel : public ScheduledKernel<ProductSchedule> {
 public:
  FullyConnectedKernel(const ops::FullyConnected& op, const Request& request, Choice choice)
      : machine_(request.machine),
        choice_(std::move(choice)),
        operandCount_(request.step.operands.size()),
        gemm_(machine_, *choice_.microkernel, request.element(0), request.element(1),
              Epilogue(machine_.isa, op.epilogue, rawElementOf(op, request.declaredElement()),
                       op.scale, request.extras(kFirstExtra),
                       request.step.results[0].type.rank() - 1)),
        mayTranspose_(!choice_.panels && gemm_.epilogue().isSymmetric() &&
                      request.element(0) == request.element(1)),
        isPlain_(gemm_.packer().readsPlainRight() && !gemm_.packer().convertsLeft() &&
                 request.step.results[0].type.element == ElementType::F32 &&
                 !gemm_.epilogue().hasRest()) {}

  bool readsOperand(size_t index) const override { return index != 1 || !choice_.panels; }

 private:
  bool dependsOnViewsAlone() const override { return true; }

  ProductSchedule schedule(const Launch& launch) const override {
    ProductSchedule schedule = {.matrices = Matrices(launch, 1)};
    const Matrices& matrices = schedule.matrices;
    schedule.isTransposed = isBetterTransposed(matrices);
    Product& sizes = schedule.sizes;
    sizes.rows = schedule.isTransposed ? matrices.columns() : matrices.rows();
    sizes.columns = schedule.isTransposed ? matrices.rows() : matrices.columns();
    sizes.depth = lastExtent(launch.operands[0]);
    sizes.packed = {.panels = choice_.panels.get(), .isCold = true};

    // Few rows take as long as several, because they wait for memory.
    constexpr int64_t kRowsOfMemory = 4;
    constexpr int64_t kDepthOfStore = 8;
    const double work = static_cast<double>(std::max(sizes.rows, kRowsOfMemory)) *
                        static_cast<double>(sizes.columns * (sizes.depth + kDepthOfStore));
    schedule.parts = Partition(machine_, gemm_.microkernel(),
                               {.rows = sizes.rows,
                                .columns = sizes.columns,
                                .parts = machine_.tasksForEach(matrices.count(), work),
                                .copiesLeft = gemm_.packer().convertsLeft()});
    schedule.workPerPart = work / static_cast<double>(schedule.parts.size());

    if (isPlain_ && schedule.parts.size() == 1) {
      LoopNest::Planes planes;
      Product first = sizes;
      locate(schedule, 0, planes, first);
      schedule.isSmall = SmallGemm::suits(first);
    }
    const bool isPacked = choice_.panels != nullptr;
    schedule.bytesPerWorker =
        schedule.isSmall ? SmallGemm::scratchBytes()
                         : gemm_.scratchBytes(sizes.rows, sizes.columns, sizes.depth, isPacked);
    schedule.workspaceBytes = machine_.workspaceFor(schedule.bytesPerWorker);
    return schedule;
  }

  // Vectors run along the result's rows, which doesn't suit a result that lies the other way, nor a
  // single column.
  bool isBetterTransposed(const Matrices& matrices) const {
    if (!mayTranspose_ || matrices.rows() <= 1) return false;
    LoopNest::Planes planes;
    matrices.locate(0, planes);
    const Plane& result = planes[operandCount_];
    return result.row == 1 && (result.column != 1 || matrices.columns() == 1);
  }

  // Points `product` at one of the batch. Its extras lie in `planes`.
  void locate(const ProductSchedule& schedule, int64_t matrix, LoopNest::Planes& planes,
              Product& product) const {
    schedule.matrices.locate(matrix, planes);
    if (schedule.isTransposed) {
      for (size_t i = 0; i <= operandCount_; ++i) planes[i] = transposed(planes[i]);
      std::swap(planes[0], planes[1]);
    }
    product.a = planes[0];
    product.b = planes[1];
    product.extras = std::span(planes).subspan(kFirstExtra, operandCount_ - kFirstExtra);
    product.result = planes[operandCount_];
  }

  void follow(const ProductSchedule& schedule, const Launch& launch) const override {
    const auto multiply = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace, schedule.bytesPerWorker, worker);
      if (schedule.isSmall) {
        multiplySmall(schedule, first, last, scratch);
      } else {
        multiplyParts(schedule, first, last, scratch);
      }
    };
    const int64_t tasks = schedule.matrices.count() * schedule.parts.size();
    machine_.forRanges(tasks, schedule.workPerPart, multiply);
  }

  void multiplyParts(const ProductSchedule& schedule, int64_t first, int64_t last,
                     Scratch scratch) const {
    const Partition& parts = schedule.parts;
    LoopNest::Planes planes;
    Product product = schedule.sizes;
    for (int64_t task = first; task < last; ++task) {
      locate(schedule, task / parts.size(), planes, product);
      gemm_.run(product, parts[task % parts.size()], scratch);
    }
  }

  void multiplySmall(const ProductSchedule& schedule, int64_t first, int64_t last,
                     Scratch scratch) const {
    LoopNest::Planes planes;
    Product product = schedule.sizes;
    locate(schedule, 0, planes, product);
    const Finish finish = gemm_.epilogue().finishAt({}, 0, 0);
    SmallGemm small(machine_.isa, gemm_.microkernel(), product, finish, scratch);
    for (int64_t matrix = first; matrix < last; ++matrix) {
      locate(schedule, matrix, planes, product);
      small.run(product);
    }
  }

  const Machine& machine_;
  Choice choice_;
  size_t operandCount_;
  Gemm gemm_;
  bool mayTranspose_;
  bool isPlain_;
};

KernelPointer makeFullyConnected(const ops::FullyConnected& op, const Request& request) {
  const std::optional<Weights> weights = Weights::find(request.plan, request.step.operands[1], 2);
  std::optional<Choice> choice = chooseMicrokernel(op, request, weights);
  if (!choice) return makeWideProduct(op, request);
  return flushingIfDecayed(std::make_unique<FullyConnectedKernel>(op, request, std::move(*choice)),
                           weights);
}

}  // namespace

std::vector<KernelRow> productKernels() { return {kernelFor(makeFullyConnected)}; }

}  // namespace mir::cpu
