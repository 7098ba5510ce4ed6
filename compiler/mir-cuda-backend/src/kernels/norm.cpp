#include "kernels/kernels.h"

namespace mir::cuda {
namespace {

// The result and the input. The epilogue's views follow.
constexpr size_t kFixedViews = 2;

class NormKernel : public QueuedKernel {
 public:
  NormKernel(const ops::Norm& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        epsilon_(op.epsilon),
        kernel_(Source({"rows", "norm"}, Source::widthFor(element))
                    .constant("kCentered", op.centered)
                    .formula(op.epilogue, element, kFixedViews, step.operands.size() - 1)) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    Arguments arguments;
    const Rows rows =
        arguments.addLayoutAlong({{result}, launch.operands}, result.rank - 1, kernel_.width());
    arguments.add(epsilon_);
    queue.launch(kernel_, gridOverHeldRows(rows), arguments);
  }

  double epsilon_;
  GeneratedKernel kernel_;
};

}  // namespace

std::unique_ptr<QueuedKernel> makeKernel(const ops::Norm& op, const Step& step) {
  if (!isSupported(op.epilogue)) return nullptr;
  return std::make_unique<NormKernel>(op, step, step.operands[0].type.element);
}

}  // namespace mir::cuda
