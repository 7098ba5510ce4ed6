#pragma once

#include <string>
#include <string_view>

#include "mir/error.h"
#include "mir/onnx/node.h"

/// Structure that depends on the inputs. An import that has example inputs assumes that such a
/// value is always as it is in the examples, and adds a guard: a requirement that fails any run in
/// which it is not. An import without examples throws InputsNeeded instead.
namespace mir::onnx {

bool hasExamples(const Node& node);

/// The elements, as they are known or else assumed.
Tensor knownOrAssumed(const Node& node, Value value);
/// Likewise for an extent. `message` is for InputsNeeded.
int64_t knownOrAssumed(const Node& node, const Dim& extent, const std::string& message);

/// An item of a container whose items differ in rank.
Value itemOfAssumedRank(const Node& node, Value container, Value position);

/// For a node that couldn't be converted: replaces the least that may help, of the symbols in its
/// inputs' shapes and then of its integer inputs, by constants. False if there is nothing left.
bool assumeMoreOfInputs(const Node& node, const Error& obstacle);

/// Fails any run in which `value` is not `expected`.
void requireValue(const Node& node, Value value, const Tensor& expected, const std::string& what);

}  // namespace mir::onnx
