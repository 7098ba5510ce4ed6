#include "kernels/windows.h"

#include <algorithm>

namespace mir::cuda {
namespace {

void addSpatialAxis(Arguments& arguments, const Sliding& sliding, int spatial) {
  const auto& [window, bindings, x, filters, firstLine] = sliding;
  const int axis = 2 + spatial;
  const int64_t skipped = spatial == 0 ? firstLine * window.strides[0] : 0;
  const int64_t before = window.padsBefore[spatial].evaluate(bindings);
  const int64_t after = window.padsAfter[spatial].evaluate(bindings);
  arguments.add(x.shape[axis], byteStrideOf(x, axis), before - skipped, after);
  arguments.add(filters.shape[axis], window.dilations[spatial], byteStrideOf(filters, axis));
  // The last window may overhang the padding.
  const int64_t overhang = filters.shape[axis] * window.dilations[spatial];
  arguments.reach(x.shape[axis] + std::abs(before) + std::abs(after) + overhang);
  arguments.movePacksAlong(x, axis);
  arguments.movePacksAlong(filters, axis);
}

}  // namespace

bool hasSymbolicPadding(const ops::Window& window) {
  const auto isSymbolic = [](const Dim& pad) { return !pad.isConstant(); };
  return std::any_of(window.padsBefore.begin(), window.padsBefore.end(), isSymbolic) ||
         std::any_of(window.padsAfter.begin(), window.padsAfter.end(), isSymbolic);
}

void addCoordinates(Views& views, int first, std::span<const int64_t> steps) {
  for (size_t i = 0; i < steps.size(); ++i) {
    BoundView coordinate = zeroStridedLike(views[0], ElementType::U8, nullptr);
    coordinate.strides[first + i] = steps[i];
    views.add(coordinate);
  }
}

std::pair<const GeneratedKernel&, Grid> WindowKernel::prepare(Arguments& arguments,
                                                              const Views& views, int channelAxis,
                                                              const Sliding& sliding) const {
  const bool takesPacks =
      views[0].strides[channelAxis] == 1 && views[0].shape[channelAxis] >= packed_.width();
  const Rows rows = takesPacks ? arguments.addLayoutAlong(views, channelAxis, packed_.width())
                               : arguments.addLayout(views);
  for (int i = 0; i + 2 < sliding.x.rank; ++i) addSpatialAxis(arguments, sliding, i);
  arguments.reach(sliding.x);
  arguments.reach(sliding.filters);
  return {takesPacks ? packed_ : single_, gridOverPacks(rows)};
}

}  // namespace mir::cuda
