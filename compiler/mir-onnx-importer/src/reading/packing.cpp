#include "reading/packing.h"

#include "mir/support/held_bytes.h"
#include "reading/tensor_walk.h"

namespace mir::onnx {
namespace {

void fixDimensions(proto::GraphProto& graph, const Bindings& dimensions) {
  for (proto::ValueInfoProto& input : *graph.mutable_input()) {
    if (!input.type().tensor_type().has_shape()) continue;
    auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
    for (int axis = 0; axis < shape.dim_size(); ++axis) {
      const auto fixed = dimensions.find(dimensionName(input.name(), axis, shape.dim(axis)));
      if (fixed && !isNumber(shape.dim(axis))) shape.mutable_dim(axis)->set_dim_value(*fixed);
    }
  }
}

class TensorPacker {
 public:
  explicit TensorPacker(TensorDecoder decoder) : decoder_(std::move(decoder)) {}

  void pack(proto::TensorProto& tensor) {
    if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
      place(tensor, decoder_.externalData(tensor));
    } else if (tensor.has_raw_data()) {
      place(tensor, holdBytes(std::move(*tensor.mutable_raw_data())));
    }
  }

  std::vector<MappedFile> takeTensors() { return std::move(tensors_); }

  void place(proto::TensorProto& tensor, const MappedFile& bytes) {
    constexpr size_t kLargestInline = 256;
    tensor.clear_external_data();
    tensor.clear_data_location();
    if (bytes.bytes.size() <= kLargestInline) {
      tensor.set_raw_data(std::string(bytes.bytes));
      return;
    }
    tensor.clear_raw_data();
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    addEntry(tensor, "location", tensors_.size());
    addEntry(tensor, "length", bytes.bytes.size());
    tensors_.push_back(bytes);
  }

 private:
  static void addEntry(proto::TensorProto& tensor, const char* key, size_t value) {
    proto::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(std::to_string(value));
  }

  TensorDecoder decoder_;
  std::vector<MappedFile> tensors_;
};

}  // namespace

PackedModel packModel(const ModelFile& file, TensorDecoder decoder, const Bindings& dimensions) {
  proto::ModelProto model = file.model;
  model.clear_training_info();
  fixDimensions(*model.mutable_graph(), dimensions);
  TensorPacker packer(std::move(decoder));
  forEachTensor(model, [&](proto::TensorProto& tensor) { packer.pack(tensor); });
  for (int i = 0; i < model.graph().initializer_size(); ++i) {
    proto::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(i);
    const bool isExternal =
        file.model.graph().initializer(i).data_location() == proto::TensorProto::EXTERNAL;
    if (file.rawData[i] && !isExternal) packer.place(tensor, *file.rawData[i]);
  }
  return {holdBytes(model.SerializeAsString()), packer.takeTensors()};
}

PackedModel packOutline(const proto::ModelProto& model, const Bindings& dimensions) {
  proto::ModelProto outline;
  outline.set_ir_version(model.ir_version());
  outline.set_producer_name(model.producer_name());
  outline.set_domain(model.domain());
  outline.set_doc_string(model.doc_string());
  outline.set_model_version(model.model_version());
  *outline.mutable_metadata_props() = model.metadata_props();
  proto::GraphProto& graph = *outline.mutable_graph();
  graph.set_name(model.graph().name());
  graph.set_doc_string(model.graph().doc_string());
  *graph.mutable_input() = model.graph().input();
  *graph.mutable_output() = model.graph().output();
  for (const proto::ValueInfoProto* input : overridableInputs(model.graph()))
    graph.add_initializer()->set_name(input->name());
  fixDimensions(graph, dimensions);
  return {holdBytes(outline.SerializeAsString())};
}

}  // namespace mir::onnx
