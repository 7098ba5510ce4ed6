#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mir/binary/parts.h"
#include "mir/loader.h"
#include "mir/onnx/source.h"

namespace mir {

/// A model in any format, with its files mapped: it stays the same model when they are deleted or
/// renamed over. Its graphs are as they were imported or stored, before any pass. Errors name the
/// file.
class OpenModel {
 public:
  explicit OpenModel(const ModelSource& model);

  const std::string& name() const { return name_; }
  bool isOnnx() const { return parts_.empty() && !text_; }
  /// The ONNX model, if this is one or holds one.
  const onnx::Source* source() const { return source_ ? &*source_ : nullptr; }
  /// The same or else its outline, if there is either.
  const onnx::Source* declarations() const { return outline_ ? &*outline_ : source(); }

  /// The graph for all inputs that agree on their dimension names. Throws InputsNeeded if there is
  /// no one such graph.
  Graph graph(const onnx::ImportOptions& options) const;
  /// Likewise for all inputs, whether they agree or not. Empty if the file has no such graph.
  std::optional<Graph> separateGraph(const onnx::ImportOptions& options) const;
  /// A graph for these inputs. Throws if the model can't take their types.
  onnx::Specialisation specialise(const onnx::ImportOptions& options,
                                  std::span<const Tensor> inputs,
                                  onnx::GuardPlacement guards) const;

  /// The parts of a .mir file that opens as this same model.
  std::vector<Part> parts() const;

  /// As Source::releaseParse.
  void releaseParse();

 private:
  void open(const ModelSource& model, ModelSource::Format format);

  std::string name_;
  std::vector<Part> parts_;  // Of a .mir file.
  std::optional<Graph> text_;
  std::optional<onnx::Source> source_;
  std::optional<onnx::Source> outline_;
};

Part partOf(onnx::PackedModel packed, PartKind kind);

}  // namespace mir
