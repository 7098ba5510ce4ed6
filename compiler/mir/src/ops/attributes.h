#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <variant>

#include "mir/ops.h"

namespace mir {

/// An attribute that is one of a few words.
struct Choice {
  uint8_t* index;
  std::span<const std::string_view> words;
};

/// A pointer to one field of an op, so that code outside the op is written once for each kind of
/// attribute and not once for each op.
using FieldPointer =
    std::variant<bool*, int64_t*, double*, ElementType*, Choice, Extents*, Dim*, std::vector<Dim>*,
                 Tensor*, Formula*, Type*, std::vector<Type>*, Body*>;

struct Field {
  std::string_view name;
  FieldPointer pointer;
};

std::vector<Field> fieldsOf(Op& op);

/// The op with this name and default attributes.
std::optional<Op> opNamed(std::string_view name);

/// Floats compare by their bits.
bool sameValue(const FieldPointer& a, const FieldPointer& b);
size_t hashOf(const Op& op);

/// Every Dim among the attributes, outside any body.
std::vector<Dim*> dimsOf(Op& op);

/// `op` with each of its bodies changed.
Op withBodies(Op op, const std::function<Graph(const Graph&)>& change);

}  // namespace mir
