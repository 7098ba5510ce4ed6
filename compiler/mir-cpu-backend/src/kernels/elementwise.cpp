#include "formula_runner.h"
#include "kernels/kernels.h"
#include "nest.h"

namespace mir::cpu {
namespace {

class ElementwiseKernel : public Kernel {
 public:
  ElementwiseKernel(const Machine& machine, const Formula& formula, const Step& step)
      : machine_(machine),
        runner_(machine.simd, formula, formula.resultType(), false),
        order_(step.results[0].order()),
        // In the units of tasksFor, where a multiply-add in a product costs 1.
        work_(4.0 * static_cast<double>(formula.instructions().size())) {}

  size_t workspaceBytes(const Launch& /*launch*/) const override {
    return Scratch::total(machine_, runner_.scratchBytes());
  }

  void run(const Launch& launch) const override {
    Nest nest(launch.operands, launch.results[0]);
    for (const int64_t axis : order_) nest.push(nest.along(static_cast<int>(axis)));
    const size_t count = launch.operands.size();
    const Loop columns = nest.pop();
    // The rows follow an operand that runs across the columns, so that it can be transposed in
    // blocks.
    const auto runsAcross = std::find_if(columns.strides.begin(), columns.strides.begin() + count,
                                         [](int64_t stride) { return stride > 1; });
    const Loop rows = runsAcross != columns.strides.begin() + count
                          ? nest.popContiguousIn(runsAcross - columns.strides.begin())
                          : nest.pop();

    // Threads share the planes if there are many, and otherwise the longer axis of each.
    const int64_t planes = nest.size();
    const double work = work_ * static_cast<double>(rows.extent * columns.extent);
    const int64_t parts = ceilDivide(machine_.tasksFor(work * static_cast<double>(planes)), planes);
    const bool splitsRows = rows.extent >= parts;
    machine_.forRanges(planes * parts, work / static_cast<double>(parts),
                       [&](int64_t first, int64_t last, int worker) {
                         Nest::Planes views;
                         for (int64_t task = first; task < last; ++task) {
                           nest.locate(task / parts, rows, columns, views);
                           const int64_t length = splitsRows ? rows.extent : columns.extent;
                           const int64_t start = length * (task % parts) / parts;
                           const int64_t size = length * (task % parts + 1) / parts - start;
                           nest.shift(views, splitsRows ? start : 0, splitsRows ? 0 : start);
                           runner_.run(views[count], std::span(views).first(count),
                                       splitsRows ? size : rows.extent,
                                       splitsRows ? columns.extent : size,
                                       Scratch(launch.workspace, runner_.scratchBytes(), worker));
                         }
                       });
  }

 private:
  const Machine& machine_;
  FormulaRunner runner_;
  Axes order_;
  double work_;
};

}  // namespace

KernelPointer makeElementwise(const Machine& machine, const ops::Elementwise& op,
                              const Step& step) {
  return std::make_unique<ElementwiseKernel>(machine, op.formula, step);
}

}  // namespace mir::cpu
