#include "kernels/grids.h"
#include "kernels/kernels.h"

namespace mir::cuda {
namespace {

constexpr int kPositionAxis = 2;
constexpr int kWidthAxis = 3;

class UpdateCacheKernel : public QueuedKernel {
 public:
  UpdateCacheKernel(const Step& step, ElementType element)
      : QueuedKernel(step),
        kernel_(
            Source({"update_cache"}, Source::widthFor(element)).type("T", bitsTypeOf(element))) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const BoundView& past = launch.operands[0];
    const BoundView& fresh = launch.operands[1];
    const auto stretched = [&](BoundView view) {
      view.shape = result.shape;
      return view;
    };
    BoundView starts = zeroStridedLike(result, ElementType::I64, launch.operands[2].data);
    starts.strides[0] = launch.operands[2].strides[0];
    BoundView positions = zeroStridedLike(result, ElementType::U8, nullptr);
    positions.strides[kPositionAxis] = 1;

    Arguments arguments;
    const Rows rows =
        arguments.addLayoutAlong({result, stretched(past), stretched(fresh), starts, positions},
                                 kWidthAxis, kernel_.width());
    arguments.movePacksAlong(fresh, kPositionAxis);
    const int64_t isInPlace = past.data == result.data ? 1 : 0;
    arguments.add(past.shape[kPositionAxis], fresh.shape[kPositionAxis],
                  byteStrideOf(fresh, kPositionAxis), isInPlace);
    queue.launch(kernel_, gridOverPacks(rows), arguments);
  }

  GeneratedKernel kernel_;
};

}  // namespace

std::unique_ptr<QueuedKernel> makeKernel(const ops::UpdateCache& /*op*/, const Step& step) {
  return std::make_unique<UpdateCacheKernel>(step, step.results[0].type.element);
}

}  // namespace mir::cuda
