#pragma once

#include <functional>
#include <optional>

#include "passes/positions/restriction.h"

namespace mir {

/// Says that a value is `fill` except where `isOpen`, which is bool[batch, length].
struct Gate {
  Value isOpen;
  double fill;
};

/// For a value of the region that is multiplied by a mask, or selected by one. Only a value that
/// `mayDecide` accepts can be that mask.
std::optional<Gate> findGate(const Region& region, Value value,
                             const std::function<bool(Value)>& mayDecide);

}  // namespace mir
