#pragma once

#include <functional>
#include <iosfwd>
#include <string_view>
#include <vector>

#include "mir/graph.h"

/// The text form apart from its `data` lines, for containers that store large tensors themselves.
namespace mir {

/// Returns the tensors that the text refers to as @0, @1...
std::vector<Tensor> printStructure(const Graph& graph, std::ostream& out);

using TensorSource =
    std::function<Tensor(int64_t number, ElementType element, const Extents& shape)>;
Graph parseStructure(std::string_view text, const TensorSource& source);

}  // namespace mir
