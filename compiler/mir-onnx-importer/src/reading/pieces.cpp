#include "mir/onnx/pieces.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "mir/onnx/importer.h"
#include "mir/support/format.h"
#include "reading/model_file.h"
#include "reading/node_order.h"

namespace mir::onnx {
namespace {

std::vector<std::string> distinct(const auto& names) {
  std::vector<std::string> result;
  std::set<std::string_view> seen = {""};
  for (const std::string_view name : names) {
    if (seen.insert(name).second) result.emplace_back(name);
  }
  return result;
}

void declare(proto::ValueInfoProto& info, const std::string& name, const Tensor& tensor) {
  info.set_name(name);
  proto::TypeProto* type = info.mutable_type();
  const Container container = tensor.container();
  if (container == Container::Optional || container == Container::OptionalSequence)
    type = type->mutable_optional_type()->mutable_elem_type();
  if (container == Container::Sequence || container == Container::OptionalSequence)
    type = type->mutable_sequence_type()->mutable_elem_type();
  type->mutable_tensor_type()->set_elem_type(dataTypeOf(tensor.element()));
  if (container != Container::None) return;
  proto::TensorShapeProto& shape = *type->mutable_tensor_type()->mutable_shape();
  for (const int64_t extent : tensor.shape()) shape.add_dim()->set_dim_value(extent);
}

}  // namespace

struct Pieces::File {
  proto::GraphProto graph = {};
  proto::ModelProto rest;  // The model without its graph.
};

Pieces::Pieces(const std::filesystem::path& path) {
  auto file = std::make_shared<File>(File{.rest = readModelFile(path).model});
  file->graph.Swap(file->rest.mutable_graph());
  for (const proto::NodeProto& node : file->graph.node()) {
    nodes_.push_back({.name = nameOf(node),
                      .opType = node.op_type(),
                      .inputs = distinct(readsOf(node)),
                      .outputs = distinct(node.output())});
  }
  file_ = std::move(file);
}

void Pieces::writeNode(size_t position, std::span<const std::string> fed,
                       const std::map<std::string, Tensor>& tensors, std::ostream& out) const {
  const Node& node = nodes_.at(position);
  proto::ModelProto model = file_->rest;
  // Before version 4, every initializer had to be an input too.
  model.set_ir_version(std::max<int64_t>(model.ir_version(), 4));
  proto::GraphProto& graph = *model.mutable_graph();
  graph.set_name(node.name);
  *graph.add_node() = file_->graph.node(static_cast<int>(position));
  for (const std::string& name : fed) declare(*graph.add_input(), name, tensors.at(name));
  for (const std::string& name : node.outputs) declare(*graph.add_output(), name, tensors.at(name));
  for (const std::string& name : node.inputs) {
    if (std::find(fed.begin(), fed.end(), name) != fed.end()) continue;
    std::stringstream bytes;
    writeValue(tensors.at(name), name, bytes);
    if (!graph.add_initializer()->ParseFromString(bytes.str()))
      fail("{} is too large for protobuf", quote(name));
  }
  if (!model.SerializeToOstream(&out)) fail("node {} is too large for protobuf", quote(node.name));
}

}  // namespace mir::onnx
