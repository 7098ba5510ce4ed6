#pragma once

#include <set>
#include <unordered_map>

#include "mir/onnx/source.h"
#include "reading/tensor_decoder.h"
#include "shape_inference/item_shapes.h"
#include "translation/converter_table.h"

namespace mir::onnx {

/// What all the graphs of one import share.
class ModelState {
 public:
  /// Throws if the model has operators that the table lacks, or expands beyond the limits.
  /// `guards` is empty unless the import has examples.
  ModelState(const proto::ModelProto& model, TensorDecoder tensors, const ImportOptions& options,
             std::optional<GuardPlacement> guards);

  const ConverterTable& table() const { return table_; }
  TensorDecoder& tensors() { return tensors_; }
  size_t nextSymbol() { return symbols_++; }
  /// Throws if nested loops, or graphs passed to functions, have multiplied the work beyond reason.
  void countNodes(size_t count);

  /// Adds a dynamic op, or finds one that computes the same, so that equal sizes get one symbol.
  const Operation& addOrReuse(Op op, std::vector<Value> operands);
  /// If the shapes are pinned, the inputs whose elements decide some extent.
  const std::set<std::string>& measuredInputs() const { return measuredInputs_; }

  bool guardsBodies() const { return guards_ == GuardPlacement::Anywhere; }
  Assumptions& assumptions() { return assumptions_; }

  ItemShapes itemShapesOf(Value value) const;
  void setItemShapes(Value value, ItemShapes shapes);

 private:
  ConverterTable table_;
  TensorDecoder tensors_;
  bool hasPinnedShapes_;
  std::optional<GuardPlacement> guards_;
  Assumptions assumptions_;
  size_t symbols_ = 0;
  size_t nodesLeft_ = 0;
  std::set<std::string> measuredInputs_;
  std::unordered_map<const Output*, ItemShapes> itemShapes_;
};

}  // namespace mir::onnx
