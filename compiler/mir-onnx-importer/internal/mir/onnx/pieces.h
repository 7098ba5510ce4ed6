#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mir/tensor.h"

namespace mir::onnx {

/// What an ONNX model is made of, for copying all or part of it as it was written.
class Pieces {
 public:
  explicit Pieces(const std::filesystem::path& path);

  struct Node {
    std::string name;
    std::string opType;
    /// Each tensor of the main graph that the node or its subgraphs read, once.
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };
  /// Those of the main graph, in the file's order.
  const std::vector<Node>& nodes() const { return nodes_; }

  /// Writes a model of one node. Its inputs are those named in `fed`, and the node's others are
  /// initializers. `tensors` has the value of each of the node's inputs and outputs.
  void writeNode(size_t position, std::span<const std::string> fed,
                 const std::map<std::string, Tensor>& tensors, std::ostream& out) const;

 private:
  struct File;
  std::shared_ptr<const File> file_;
  std::vector<Node> nodes_;
};

}  // namespace mir::onnx
