#pragma once

#include "mir/onnx/node.h"

namespace mir::onnx {

inline bool isOptional(const Type& type) {
  return type.container == Container::Optional || type.container == Container::OptionalSequence;
}
/// An optional that holds `value`.
Value asOptional(const Node& node, Value value);
/// The item at `position` of a container.
Value itemOf(const Node& node, Value container, Value position);

}  // namespace mir::onnx
