#pragma once

#include <map>
#include <optional>
#include <set>

#include "translation/scope.h"

namespace mir::onnx {

/// Adds the inputs of a model's main graph, and chooses the symbols of their shapes.
class GraphInputs {
 public:
  GraphInputs(Scope& scope, const ImportOptions& options, DimensionNames names)
      : scope_(scope), options_(options), names_(names) {}

  /// `examples` has a tensor for each input, if the import has any.
  void addAll(const proto::GraphProto& source, std::optional<std::span<const Tensor>> examples);

 private:
  void add(const proto::ValueInfoProto& input, const Tensor* example);
  void addContainer(const std::string& name, const Type& type,
                    const proto::TypeProto::Tensor& declared, const Tensor* example);
  Shape shapeOf(const std::string& name, const proto::TypeProto::Tensor& declared,
                const Tensor* example);
  Dim extentOf(const std::string& input, size_t axis, const proto::TensorShapeProto::Dimension& dim,
               const Tensor* example);
  size_t undeclaredRank(const std::string& name, const Tensor* example) const;
  Value withPinnedValue(const std::string& name, Value input) const;

  Scope& scope_;
  const ImportOptions& options_;
  DimensionNames names_;
  std::set<std::string> dimensionNames_;
  // The symbol for each name and each size that it has in the examples.
  std::map<std::pair<std::string, int64_t>, std::string> symbols_;
};

}  // namespace mir::onnx
