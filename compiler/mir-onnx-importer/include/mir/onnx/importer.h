#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "mir/error.h"
#include "mir/graph.h"
#include "mir/onnx/node.h"

namespace mir::onnx {

struct ImportOptions {
  /// Named dimensions to fix.
  Bindings dimensions = {};
  /// Inputs whose shapes are fixed, and inputs whose elements are. They remain inputs of the graph,
  /// which is valid only for these. See InputsNeeded.
  std::map<std::string, Extents> pinnedShapes = {};
  std::map<std::string, Tensor> pinnedValues = {};
  /// Rows that add to the built-in table, or replace rows with the same key.
  std::vector<Converter> converters = {};
  /// Tensors of the main graph, by name, that become outputs after the model's own.
  std::vector<std::string> extraOutputs = {};
  /// Inputs that have an initializer, by name, and are to be fed all the same. They follow the
  /// other inputs, in this order.
  std::vector<std::string> fedInitializers = {};
};

/// Lowers an ONNX file into primitive operations, and folds its shape arithmetic. Weights stay
/// mapped from the file wherever their alignment allows. Errors name the node and the cause.
Graph importModel(const std::filesystem::path& path, const ImportOptions& options = {});

/// Thrown with every operator of the model that has no converter.
class UnsupportedOperators : public Error {
 public:
  struct Entry {
    std::string name;  ///< With its domain, unless that is ONNX's own.
    size_t count = 0;
    std::string firstNode;
  };

  explicit UnsupportedOperators(std::vector<Entry> entries);
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

/// Thrown if the graph's structure depends on the inputs, as when axes arrive as an input or a rank
/// is not declared. Importing again with every shape pinned, and the values of `names`, gets
/// further.
class InputsNeeded : public Error {
 public:
  InputsNeeded(const std::string& message, std::vector<std::string> names)
      : Error(message), names_(std::move(names)) {}
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
};

/// The names of the inputs and outputs, in order, even if the model can't be imported yet.
struct Signature {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The declared element type and container of each. The shapes are not to be relied on.
  std::vector<Type> inputTypes = {};
  std::vector<Type> outputTypes = {};
  /// The further inputs that have an initializer, and so needn't be fed.
  std::vector<std::string> overridable = {};
  std::vector<Type> overridableTypes = {};
};
Signature readSignature(const std::filesystem::path& path);

/// The built-in table, and the newest version of ONNX's own domain that it covers.
const std::vector<Converter>& standardConverters();
inline constexpr int64_t kNewestOpset = 29;

/// A file of ONNX's test data: a TensorProto or, if `type` is a container, a SequenceProto or an
/// OptionalProto.
Tensor readValue(const std::filesystem::path& path, const Type& type = {});
/// Writes whichever of the three suits the tensor.
void writeValue(const Tensor& tensor, const std::string& name, std::ostream& out);

}  // namespace mir::onnx
