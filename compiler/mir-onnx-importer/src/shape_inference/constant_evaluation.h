#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mir/graph.h"
#include "mir/onnx/importer.h"

/// What the importer can compute of a value before any run.
namespace mir::onnx {

/// The names of the graph's inputs that `value` is computed from.
std::vector<std::string> inputDependenciesOf(Value value);

/// The elements, if they depend on no input and no symbol, and are cheap to compute.
std::optional<Tensor> tryEvaluate(Value value);
/// The same, but tries harder, and throws: InputsNeeded if it is the inputs that are lacking.
Tensor evaluateOrThrow(Value value);
/// A Constant in place of `value`, if it can be one.
Value constantFolded(Value value);

class ExtentNeeded : public InputsNeeded {
 public:
  ExtentNeeded(const std::string& message, Dim extent)
      : InputsNeeded(message, {}), extent_(std::move(extent)) {}
  const Dim& extent() const { return extent_; }

 private:
  Dim extent_;
};
/// Throws ExtentNeeded unless the extent is a number.
int64_t staticExtent(const Dim& extent, std::string_view what);

/// Each element of a small integer tensor in terms of the symbols, or nothing where it depends on
/// data.
std::vector<std::optional<Dim>> knownElements(Value value);

}  // namespace mir::onnx
