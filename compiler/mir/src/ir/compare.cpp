#include "mir/compare.h"

#include <algorithm>
#include <cmath>

#include "mir/support/format.h"

namespace mir {
namespace {

double distance(Scalar got, Scalar want, ElementType type) {
  if (!isFloat(type)) {
    const auto a = static_cast<uint64_t>(got.integer());
    const auto b = static_cast<uint64_t>(want.integer());
    const bool isAbove = type == ElementType::U64 ? a > b : got.integer() > want.integer();
    return static_cast<double>(isAbove ? a - b : b - a);
  }
  if (got.real() == want.real() || (std::isnan(got.real()) && std::isnan(want.real()))) return 0;
  const double difference = std::abs(got.real() - want.real());
  return std::isnan(difference) ? HUGE_VAL : difference;
}

double magnitude(Scalar value, ElementType type) {
  const double real = std::abs(castScalar(value, type, ElementType::F64).real());
  return std::isfinite(real) ? real : 0;
}

double unitInLastPlace(double magnitude, ElementType type) {
  if (!isFloat(type)) return 1;
  const int leastExponent = 1 - std::ilogb(largestOf(type));
  return std::ldexp(epsilonOf(type), std::max(std::ilogb(magnitude), leastExponent));
}

std::string toText(Scalar value, ElementType type) {
  if (type == ElementType::F64) return fmt::format("{}", value.real());
  if (isFloat(type)) return fmt::format("{:.9g}", value.real());
  return type == ElementType::U64 ? std::to_string(static_cast<uint64_t>(value.integer()))
                                  : std::to_string(value.integer());
}

Extents positionOf(int64_t index, const Extents& shape) {
  Extents position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

// `allowance` takes the number of elements before this one, and its magnitude.
void accumulate(const Tensor& got, const Tensor& want, int64_t item, const auto& allowance,
                Comparison& result) {
  if (got.type() != want.type()) {
    result.mismatch =
        fmt::format("{} instead of {}", got.type().toString(), want.type().toString());
  } else if (got.items().size() != want.items().size()) {
    result.mismatch =
        fmt::format("{} items instead of {}", got.items().size(), want.items().size());
  }
  if (!result.mismatch.empty()) {
    if (item >= 0) result.mismatch = fmt::format("item {}: {}", item, result.mismatch);
    return;
  }
  for (int64_t i = 0; i < std::ssize(want.items()) && result.mismatch.empty(); ++i)
    accumulate(got.items()[i], want.items()[i], i, allowance, result);

  const ElementType type = want.element();
  for (int64_t i = 0; i < want.size(); ++i) {
    const double size = magnitude(want.at(i), type);
    const double allowed = allowance(result.elements + i, size);
    if (std::isinf(allowed)) {
      ++result.unchecked;
      continue;
    }
    const double error = distance(got.at(i), want.at(i), type);
    if (error == 0) continue;
    const double share = error / allowed;
    if (!(share <= 1)) ++result.failures;
    if (std::tie(share, error) <= std::tie(result.worst.share, result.worst.absolute)) continue;
    result.worst = {.item = item,
                    .position = positionOf(i, want.shape()),
                    .type = type,
                    .got = got.at(i),
                    .want = want.at(i),
                    .absolute = error,
                    .relative = error / size,
                    .ulps = error / unitInLastPlace(size, type),
                    .share = share};
  }
  result.elements += want.size();
}

std::string summaryOf(const Comparison& comparison) {
  const int64_t elements = comparison.elements;
  const int64_t unchecked = comparison.unchecked;
  if (comparison.failures > 0)
    return fmt::format("{} of {} elements differ", comparison.failures, elements);
  if (unchecked > 0 && unchecked == elements)
    return fmt::format("none of the {} elements could be checked", elements);
  if (unchecked > 0)
    return fmt::format("{} of {} elements could not be checked, and the rest agree", unchecked,
                       elements);
  return fmt::format("all {} elements {}", elements,
                     comparison.worst.absolute == 0 ? "are equal" : "agree");
}

}  // namespace

std::string Comparison::toString() const {
  if (!mismatch.empty()) return mismatch;
  std::string text = summaryOf(*this);
  if (worst.absolute == 0) return text;
  text += fmt::format("; the worst is at {}{}: {} instead of {}", listOf(worst.position),
                      worst.item >= 0 ? fmt::format(" of item {}", worst.item) : "",
                      toText(worst.got, worst.type), toText(worst.want, worst.type));
  if (!isFloat(worst.type) || std::isinf(worst.absolute)) return text;
  return fmt::format(
      "{} (absolute {:.2g}, relative {:.2g}, {:.7g} ULP, {:.3g} times the tolerance)", text,
      worst.absolute, worst.relative, std::round(worst.ulps), worst.share);
}

Comparison compare(const Tensor& got, const Tensor& want, const Tolerance& tolerance) {
  if (!(tolerance.relative >= 0 && tolerance.absolute >= 0))
    fail("a tolerance must be at least 0, not rtol {} and atol {}", tolerance.relative,
         tolerance.absolute);
  const ElementType type = want.element();
  const bool isExact = !isFloat(type);
  const double relative = isExact ? 0 : std::max(tolerance.relative, 2 * epsilonOf(type));
  const auto allowance = [&](int64_t /*index*/, double size) {
    return isExact ? 0 : tolerance.absolute + relative * size;
  };
  Comparison result;
  accumulate(got, want, -1, allowance, result);
  return result;
}

Comparison compareWithin(const Tensor& got, const Tensor& want, std::span<const double> allowed) {
  const auto allowance = [&](int64_t index, double /*size*/) {
    if (index >= std::ssize(allowed)) fail("only {} elements have an allowance", allowed.size());
    return allowed[index];
  };
  Comparison result;
  accumulate(got, want, -1, allowance, result);
  return result;
}

}  // namespace mir
