#pragma once

// Ops without operands.

#include <numeric>
#include <random>

#include "evaluation.h"
#include "mir/support/format.h"

namespace mir::reference {

inline Tensor compute(const ops::Input& /*op*/, const Call& /*call*/) {
  fail("an Input has no value of its own");
}

inline Tensor compute(const ops::Constant& op, const Call& /*call*/) { return op.value; }

inline Tensor compute(const ops::Iota& /*op*/, const Call& call) {
  Tensor counted(ElementType::I64, call.shape);
  std::iota(counted.elements<int64_t>().begin(), counted.elements<int64_t>().end(), 0);
  return counted;
}

inline Tensor compute(const ops::Dims& op, const Call& call) {
  return Tensor::ofIntegers(op.element, call.shape, evaluate(op.values, {}));
}

inline Tensor compute(const ops::Entropy& /*op*/, const Call& /*call*/) {
  std::random_device source;
  const auto bits = std::uniform_int_distribution<int64_t>(INT64_MIN, INT64_MAX)(source);
  return Tensor::ofIntegers(ElementType::U64, {}, {&bits, 1});
}

}  // namespace mir::reference
