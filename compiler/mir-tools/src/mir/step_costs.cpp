#include "step_costs.h"

#include <algorithm>

#include "mir/ops/cost.h"

namespace mir::tools {
namespace {

Cost costOf(const Step& step, const Bindings& bindings) {
  const auto extentsOf = [&](const View& view) {
    const Extents extents = evaluate(view.type.shape, bindings);
    return std::vector<double>(extents.begin(), extents.end());
  };
  OpSizes sizes = {.resultShape = extentsOf(step.results[0])};
  for (const View& view : step.operands) sizes.operandShapes.push_back(extentsOf(view));
  return costOf(step.op, sizes);
}

// An axis that is broadcast is read once.
double bytesOf(const View& view, const Bindings& bindings) {
  const BoundView bound = bindView(view, bindings);
  double bytes = bytesOf(bound.element);
  for (int axis = 0; axis < bound.rank; ++axis)
    bytes *= bound.strides[axis] != 0 ? bound.shape[axis] : std::min<int64_t>(bound.shape[axis], 1);
  return bytes;
}

}  // namespace

double flopsOf(const Step& step, const Bindings& bindings) { return costOf(step, bindings).flops; }

std::pair<double, double> trafficOf(const ObservedStep& observed) {
  const Step& step = observed.step();
  double all = 0;
  double weights = 0;
  if (!bodiesOf(step.op).empty()) return {};
  for (const View& view : step.results) all += bytesOf(view, observed.bindings);
  const double written = all;
  const bool readsSparsely = costOf(step, observed.bindings).readsSparsely;
  for (const View& view : step.operands) {
    double bytes = bytesOf(view, observed.bindings);
    if (readsSparsely) bytes = std::min(bytes, written);
    all += bytes;
    weights += observed.plan.constantBehind(view) != nullptr ? bytes : 0;
  }
  return {all, weights};
}

}  // namespace mir::tools
