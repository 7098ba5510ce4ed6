#include "elementwise/formula_runner.h"
#include "kernels.h"
#include "loops/loop_nest.h"

namespace mir::cpu {
namespace {

struct ElementwiseSchedule {
  /// The loops around each plane.
  LoopNest planes;
  Loop rows = {};
  Loop columns = {};
  int64_t partsPerPlane = 0;
  double workPerPart = 0;
  size_t workspaceBytes = 0;
};

class ElementwiseKernel : public ScheduledKernel<ElementwiseSchedule> {
 public:
  ElementwiseKernel(const Formula& formula, const Request& request)
      : machine_(request.machine),
        runner_(machine_.isa, formula, formula.resultType(), /*firstIsRaw=*/false),
        order_(request.step.results[0].order()),
        workPerElement_(kWorkOfFunction * static_cast<double>(formula.instructions().size())) {}

 private:
  bool dependsOnViewsAlone() const override { return true; }

  ElementwiseSchedule schedule(const Launch& launch) const override {
    ElementwiseSchedule s = {.planes = LoopNest(launch.operands, launch.results[0])};
    for (const int64_t axis : order_) s.planes.push(s.planes.along(static_cast<int>(axis)));
    s.columns = s.planes.pop();
    // The rows follow an operand that runs across the columns, so that it can be transposed in
    // blocks.
    const auto strides = std::span(s.columns.strides).first(launch.operands.size());
    const auto runsAcross =
        std::find_if(strides.begin(), strides.end(), [](int64_t stride) { return stride > 1; });
    if (runsAcross != strides.end()) {
      s.rows = s.planes.popContiguousIn(runsAcross - strides.begin());
    } else {
      s.rows = s.planes.pop();
    }

    const double work = workPerElement_ * static_cast<double>(s.rows.extent * s.columns.extent);
    s.partsPerPlane = machine_.tasksForEach(s.planes.size(), work);
    s.workPerPart = work / static_cast<double>(s.partsPerPlane);
    s.workspaceBytes = machine_.workspaceFor(runner_.scratchBytes());
    return s;
  }

  // Threads share the planes if there are many, and otherwise the rows or the columns of each.
  void follow(const ElementwiseSchedule& s, const Launch& launch) const override {
    const size_t count = launch.operands.size();
    const int64_t parts = s.partsPerPlane;
    const bool splitsRows = s.rows.extent >= parts;
    const int64_t length = splitsRows ? s.rows.extent : s.columns.extent;
    const auto runParts = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace, runner_.scratchBytes(), worker);
      LoopNest::Planes views;
      const std::span<const Plane> operands = std::span(views).first(count);
      for (int64_t task = first; task < last; ++task) {
        s.planes.locate(task / parts, s.rows, s.columns, views);
        const int64_t start = length * (task % parts) / parts;
        const int64_t size = length * (task % parts + 1) / parts - start;
        if (splitsRows) {
          s.planes.shift(views, start, 0);
          runner_.run(views[count], operands, size, s.columns.extent, scratch);
        } else {
          s.planes.shift(views, 0, start);
          runner_.run(views[count], operands, s.rows.extent, size, scratch);
        }
      }
    };
    machine_.forRanges(s.planes.size() * parts, s.workPerPart, runParts);
  }

  const Machine& machine_;
  FormulaRunner runner_;
  Axes order_;
  double workPerElement_;
};

KernelPointer makeElementwise(const ops::Elementwise& op, const Request& request) {
  return std::make_unique<ElementwiseKernel>(op.formula, request);
}

}  // namespace

std::vector<KernelRow> elementwiseKernels() { return {kernelFor(makeElementwise)}; }

}  // namespace mir::cpu
