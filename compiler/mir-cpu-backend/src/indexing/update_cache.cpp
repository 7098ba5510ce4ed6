#include "elementwise/conversion.h"
#include "kernels.h"
#include "loops/plane.h"

namespace mir::cpu {
namespace {

// [positions, width]
Plane planeOfHead(const BoundView& view, int64_t row, int64_t head) {
  if (view.size() == 0) return {};
  const int64_t start = row * view.strides[0] + head * view.strides[1];
  return {view.data + start * widthOf(view.element), view.strides[2], view.strides[3]};
}

// If the past is tied to the result, it is already in place.
class UpdateCacheKernel : public Kernel {
 public:
  UpdateCacheKernel(const Machine& machine, ElementType element)
      : machine_(machine), width_(widthOf(element)), copy_(machine.isa, element, element) {}

  void run(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const bool isInPlace = launch.operands[0].data == result.data;
    const int64_t positions = isInPlace ? launch.operands[1].shape[2] : result.shape[2];
    const double work = kWorkOfFunction * static_cast<double>(positions * result.shape[3]);
    const int64_t heads = result.shape[1];
    machine_.forRanges(result.shape[0] * heads, work, [&](int64_t first, int64_t last, int) {
      for (int64_t i = first; i < last; ++i) update(launch, i / heads, i % heads, isInPlace);
    });
  }

 private:
  void update(const Launch& launch, int64_t row, int64_t head, bool isInPlace) const {
    const BoundView& past = launch.operands[0];
    const BoundView& fresh = launch.operands[1];
    const BoundView& starts = launch.operands[2];
    const int64_t extent = launch.results[0].shape[2];
    const int64_t columns = launch.results[0].shape[3];
    const Plane to = planeOfHead(launch.results[0], row, head);
    const auto fill = [&](int64_t first, int64_t last, const Plane& from) {
      copy_(offset(to, width_, first, 0), from, last - first, columns);
    };

    const int64_t given = reinterpret_cast<const int64_t*>(starts.data)[row * starts.strides[0]];
    const int64_t start = std::clamp(given, -fresh.shape[2], extent);
    const int64_t firstFresh = std::max<int64_t>(start, 0);
    const int64_t lastFresh = std::min(start + fresh.shape[2], extent);
    const int64_t lastPast = std::min(firstFresh, past.shape[2]);
    int64_t zero = 0;
    const Plane zeros = {.data = reinterpret_cast<std::byte*>(&zero)};
    if (lastPast > 0 && !isInPlace) fill(0, lastPast, planeOfHead(past, row, head));
    if (lastPast < firstFresh) fill(lastPast, firstFresh, zeros);
    if (firstFresh < lastFresh)
      fill(firstFresh, lastFresh,
           offset(planeOfHead(fresh, row, head), width_, firstFresh - start, 0));
    if (lastFresh < extent) fill(lastFresh, extent, zeros);
  }

  const Machine& machine_;
  int64_t width_;
  Conversion copy_;
};

KernelPointer makeUpdateCache(const ops::UpdateCache& /*op*/, const Request& request) {
  return std::make_unique<UpdateCacheKernel>(request.machine, request.resultElement());
}

}  // namespace

std::vector<KernelRow> cacheKernels() { return {kernelFor(makeUpdateCache)}; }

}  // namespace mir::cpu
