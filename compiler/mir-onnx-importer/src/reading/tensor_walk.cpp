#include "reading/tensor_walk.h"

namespace mir::onnx {
namespace {

void forEachTensor(proto::SparseTensorProto& sparse, const TensorVisitor& visit) {
  if (sparse.has_values()) visit(*sparse.mutable_values());
  if (sparse.has_indices()) visit(*sparse.mutable_indices());
}

void forEachTensor(google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes,
                   const TensorVisitor& visit) {
  for (proto::NodeProto& node : nodes) {
    for (proto::AttributeProto& attribute : *node.mutable_attribute())
      onnx::forEachTensor(attribute, visit);
  }
}

void forEachTensor(proto::GraphProto& graph, const TensorVisitor& visit) {
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) visit(tensor);
  for (auto& sparse : *graph.mutable_sparse_initializer()) forEachTensor(sparse, visit);
  forEachTensor(*graph.mutable_node(), visit);
}

}  // namespace

void forEachTensor(proto::AttributeProto& attribute, const TensorVisitor& visit) {
  if (attribute.has_t()) visit(*attribute.mutable_t());
  if (attribute.has_sparse_tensor()) forEachTensor(*attribute.mutable_sparse_tensor(), visit);
  if (attribute.has_g()) forEachTensor(*attribute.mutable_g(), visit);
  for (proto::TensorProto& tensor : *attribute.mutable_tensors()) visit(tensor);
  for (auto& sparse : *attribute.mutable_sparse_tensors()) forEachTensor(sparse, visit);
  for (proto::GraphProto& graph : *attribute.mutable_graphs()) forEachTensor(graph, visit);
}

void forEachTensor(proto::ModelProto& model, const TensorVisitor& visit) {
  forEachTensor(*model.mutable_graph(), visit);
  for (proto::FunctionProto& function : *model.mutable_functions())
    forEachTensor(*function.mutable_node(), visit);
  for (proto::TrainingInfoProto& training : *model.mutable_training_info()) {
    if (training.has_initialization()) forEachTensor(*training.mutable_initialization(), visit);
    if (training.has_algorithm()) forEachTensor(*training.mutable_algorithm(), visit);
  }
}

}  // namespace mir::onnx
