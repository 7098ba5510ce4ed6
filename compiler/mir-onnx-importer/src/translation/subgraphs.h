#pragma once

#include "mir/onnx/node.h"
#include "translation/body_builder.h"

/// Lowering the graphs that a node has as attributes.
namespace mir::onnx {

/// Lowers the graph in the attribute `name` into `body` or, if that is null, in place of the node.
/// `trip` is the count of the loop that runs it, which its random numbers depend on.
Results lowerSubgraph(const Node& node, std::string_view name, BodyBuilder* body,
                      std::span<const Value> inputs, Value trip = {});

/// Whether that graph declares a shape with any axis for one of its inputs.
bool declaresAxes(const Node& node, std::string_view name, size_t input);

/// The type that the body of a Loop or Scan declares for the slices of one of the node's outputs,
/// if it declares any. An extent that is not a number is 0.
std::optional<Type> declaredSliceType(const Node& node, size_t output);

/// A body whose operations are attributed to the node.
BodyBuilder bodyFor(const Node& node);
/// Stands in for one, and lowers in place of the node.
BodyBuilder bodyInPlaceOf(const Node& node);

/// Calls `lower` with the node as if it stood in `body`. That node has its attributes, but no
/// inputs.
Results withinBody(const Node& node, BodyBuilder& body,
                   const std::function<Results(const Node&)>& lower);

/// An i64 scalar that differs between the trips of the loops around the node; null outside any.
Value enclosingTrip(const Node& node);

/// The type in an attribute, with no shape.
Type typeAttribute(const Node& node, std::string_view name);

}  // namespace mir::onnx
