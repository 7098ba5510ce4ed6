#pragma once

#include "mir/ops.h"

namespace mir {

/// Whether the requirement holds in every run. Throws if it holds in none.
bool alwaysHolds(const Requirement& requirement);

/// Throws, with the values of the symbols involved, if it doesn't hold under `bindings`.
void checkRequirement(const Requirement& requirement, const Bindings& bindings);

/// Checks those of the graph's requirements whose symbols are all bound.
void checkRequirements(const Graph& graph, const Bindings& bindings);

/// bindInputs, in place.
void addInputBindings(const Graph& graph, std::span<const Tensor> inputs, Bindings& bindings);

}  // namespace mir
