#pragma once

#include <filesystem>
#include <iosfwd>

#include "mir/graph.h"
#include "mir/onnx/description.h"

namespace mir::onnx {

struct ExportOptions {
  /// Spells fused products out, in place of com.microsoft's FusedMatMul and FusedGemm.
  bool standardOnly = false;
  /// Carried into the file, but for the producer.
  Metadata metadata = {};
};

/// Writes the graph as an ONNX model of opset 20. Throws, naming the node, if an operation has no
/// spelling there. Weights that don't fit in protobuf's 2 GiB go to `path` + ".data".
/// Throws if that file exists, unless it belongs to the earlier export that `path` holds.
void exportModel(const Graph& graph, const std::filesystem::path& path,
                 const ExportOptions& options = {});
/// Throws if the model doesn't fit in one file.
void exportModel(const Graph& graph, std::ostream& out, const ExportOptions& options = {});

}  // namespace mir::onnx
