#include "step_costs.h"

#include <algorithm>

#include "mir/support/format.h"

namespace mir::tools {
namespace {

double callsIn(const Formula& formula) {
  const std::span<const Instruction> code = formula.instructions();
  return std::count_if(code.begin(), code.end(), [](const Instruction& each) {
    return each.kind == Instruction::Kind::Call;
  });
}

double bytesOf(const View& view, const Bindings& bindings) {
  const BoundView bound = bindView(view, bindings);
  double bytes = bytesOf(bound.element);
  for (int axis = 0; axis < bound.rank; ++axis)
    bytes *= bound.strides[axis] != 0 ? bound.shape[axis] : std::min<int64_t>(bound.shape[axis], 1);
  return bytes;
}

}  // namespace

double flopsOf(const Step& step, const Bindings& bindings) {
  const auto sizeOf = [&](const View& view) {
    return static_cast<double>(bindView(view, bindings).size());
  };
  const auto extentOf = [&](const View& view, int fromEnd) {
    return static_cast<double>(view.type.shape.end()[-fromEnd].evaluate(bindings));
  };
  const double results = sizeOf(step.results[0]);
  if (results == 0) return 0;
  const std::vector<View>& in = step.operands;
  return std::visit(
      Overloaded{[&](const ops::Elementwise& op) { return results * callsIn(op.formula); },
                 [&](const ops::FullyConnected& op) {
                   return results * (2 * extentOf(in[0], 1) + callsIn(op.epilogue));
                 },
                 [&](const ops::Conv& op) {
                   const double terms = sizeOf(in[1]) / in[1].type.shape[0].evaluate(bindings);
                   return results * (2 * terms + callsIn(op.epilogue));
                 },
                 [&](const ops::Attention& op) {
                   const double scores = results / extentOf(in[2], 1) * extentOf(in[1], 2);
                   return scores * (2 * extentOf(in[0], 1) + 2 * extentOf(in[2], 1) + 5 +
                                    callsIn(op.scores));
                 },
                 [&](const ops::Softmax&) { return 5 * results; },
                 [&](const ops::Norm& op) {
                   return results * ((op.centered ? 5 : 3) + callsIn(op.epilogue));
                 },
                 [&](const ops::Pool& op) { return results * elementCount(op.kernel); },
                 [&](const ops::Reduce&) { return sizeOf(in[0]); },
                 [&](const ops::Cumulative&) { return results; }, [](const auto&) { return 0.0; }},
      step.op);
}

std::pair<double, double> trafficOf(const ObservedStep& observed) {
  const Step& step = observed.step();
  double all = 0;
  double weights = 0;
  if (!bodiesOf(step.op).empty()) return {};
  for (const View& view : step.results) all += bytesOf(view, observed.bindings);
  const double written = all;
  for (const View& view : step.operands) {
    double bytes = bytesOf(view, observed.bindings);
    if (std::holds_alternative<ops::Gather>(step.op)) bytes = std::min(bytes, written);
    all += bytes;
    weights += observed.plan.constantBehind(view) != nullptr ? bytes : 0;
  }
  return {all, weights};
}

}  // namespace mir::tools
