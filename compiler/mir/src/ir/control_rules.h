#pragma once

#include "mir/ops.h"

namespace mir {

/// The type rules of Scan and the dynamic ops.
std::vector<Type> inferControlTypes(const Op& op, std::span<const Type> operands,
                                    std::vector<Requirement>& requirements);

/// Throws if any is a container.
void checkArrays(std::span<const Type> types);

}  // namespace mir
