#include "generator/elements.h"

#include <cmath>

namespace mir::test {
namespace {

double randomReal(Random& random, bool mayBeOdd) {
  if (mayBeOdd && random.oneIn(12))
    return random.pick<double>({NAN, INFINITY, -INFINITY, 0, 0, 30, -30});
  return static_cast<double>(random.bits() >> 11) * 0x1p-52 - 1;
}

int64_t randomInteger(Random& random, ElementType element, bool mayBeExtreme) {
  if (element == ElementType::Bool) return random.below(2);
  if (mayBeExtreme && random.oneIn(3)) return extremeInteger(random, element);
  return bytesOf(element) == 1 ? random.below(256) : random.below(15) - 7;
}

}  // namespace

Tensor randomTensor(Random& random, ElementType element, const Extents& shape, Outliers outliers) {
  const bool mayBeExtreme = outliers.extremeIntegers && isInteger(element);
  Tensor result(element, shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    const double real = randomReal(random, outliers.oddFloats);
    const int64_t integer = randomInteger(random, element, mayBeExtreme);
    result.set(i, isFloat(element) ? Scalar::ofReal(real) : Scalar::ofInteger(integer));
  }
  return result;
}

int64_t extremeInteger(Random& random, ElementType element) {
  if (random.oneIn(3)) return highestInteger(element) - random.pick({0, 0, 1});
  if (random.oneIn(2)) return lowestInteger(element) + random.pick({0, 0, 1});
  const int64_t power = int64_t{1} << random.pick({24, 24, 31, 32, 53, 53, 62});
  const int64_t magnitude = power + random.pick({-1, 0, 1, 1, 3});
  const int64_t wide = random.oneIn(3) ? -magnitude : magnitude;
  return roundScalar(element, Scalar::ofInteger(wide)).integer();
}

int64_t lowestInteger(ElementType element) {
  return isSigned(element) ? -highestInteger(element) - 1 : 0;
}

int64_t highestInteger(ElementType element) {
  const int valueBits = bitsOf(element) - (isSigned(element) ? 1 : 0);
  return static_cast<int64_t>(UINT64_MAX >> (64 - valueBits));
}

}  // namespace mir::test
