#include "mir/compare.h"

#include <algorithm>
#include <cmath>

#include "mir/support/format.h"

namespace mir {
namespace {

// The error as a multiple of what is allowed.
double excess(Scalar got, Scalar want, ElementType type, const Tolerance& tolerance) {
  if (got == want) return 0;
  if (!isFloat(type)) return HUGE_VAL;
  if (got.real() == want.real() || (std::isnan(got.real()) && std::isnan(want.real()))) return 0;
  if (!std::isfinite(got.real()) || !std::isfinite(want.real())) return HUGE_VAL;
  const double relative = std::max(tolerance.relative, 2 * epsilonOf(type));
  return std::abs(got.real() - want.real()) /
         (tolerance.absolute + relative * std::abs(want.real()));
}

std::string toText(Scalar value, ElementType type) {
  if (isFloat(type)) return fmt::format("{:.9g}", value.real());
  return type == ElementType::U64 ? std::to_string(static_cast<uint64_t>(value.integer()))
                                  : std::to_string(value.integer());
}

Extents positionOf(int64_t index, const Extents& shape) {
  Extents position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return position;
}

}  // namespace

std::string describeDifference(const Tensor& got, const Tensor& want, const Tolerance& tolerance) {
  if (got.type() != want.type())
    return fmt::format("{} instead of {}", got.type().toString(), want.type().toString());
  if (got.items().size() != want.items().size())
    return fmt::format("{} items instead of {}", got.items().size(), want.items().size());
  for (size_t i = 0; i < want.items().size(); ++i) {
    const std::string problem = describeDifference(got.items()[i], want.items()[i], tolerance);
    if (!problem.empty()) return fmt::format("item {}: {}", i, problem);
  }
  const ElementType type = want.element();
  int64_t failures = 0;
  int64_t worst = 0;
  double worstExcess = 1;
  for (int64_t i = 0; i < want.size(); ++i) {
    const double error = excess(got.at(i), want.at(i), type, tolerance);
    failures += error > 1 ? 1 : 0;
    if (error > worstExcess) std::tie(worst, worstExcess) = std::pair(i, error);
  }
  if (failures == 0) return "";
  return fmt::format("{} of {} elements differ; the worst is at {}: {} instead of {}", failures,
                     want.size(), listOf(positionOf(worst, want.shape())),
                     toText(got.at(worst), type), toText(want.at(worst), type));
}

}  // namespace mir
