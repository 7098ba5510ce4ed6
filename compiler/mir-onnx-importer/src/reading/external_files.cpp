#include "mir/onnx/external_files.h"

#include <map>

#include "reading/model_file.h"
#include "reading/tensor_decoder.h"

namespace mir::onnx {
namespace {

namespace fs = std::filesystem;

// Finds the first tensor that lies in each external file.
class ExternalTensors {
 public:
  explicit ExternalTensors(const fs::path& path) {
    const proto::ModelProto model = readModelFile(path).model;
    visit(model.graph());
    visitEach(model.functions());
    for (const proto::TrainingInfoProto& training : model.training_info()) {
      visit(training.initialization());
      visit(training.algorithm());
    }
  }

  const std::map<fs::path, proto::TensorProto>& byFile() const { return byFile_; }

 private:
  void visitEach(const auto& messages) {
    for (const auto& message : messages) visit(message);
  }

  void visit(const proto::GraphProto& graph) {
    visitEach(graph.initializer());
    visitEach(graph.sparse_initializer());
    visitEach(graph.node());
  }

  void visit(const proto::FunctionProto& function) {
    constexpr int kAttributeDefaults = 11;
    visitEach(function.node());
    const std::string bytes = function.SerializeAsString();
    for (const std::string_view field : fieldsNumbered(bytes, kAttributeDefaults)) {
      proto::AttributeProto attribute;
      if (attribute.ParseFromArray(field.data(), static_cast<int>(field.size()))) visit(attribute);
    }
  }

  void visit(const proto::NodeProto& node) { visitEach(node.attribute()); }

  void visit(const proto::AttributeProto& attribute) {
    visit(attribute.t());
    visitEach(attribute.tensors());
    visit(attribute.sparse_tensor());
    visitEach(attribute.sparse_tensors());
    visit(attribute.g());
    visitEach(attribute.graphs());
  }

  void visit(const proto::SparseTensorProto& sparse) {
    visit(sparse.values());
    visit(sparse.indices());
  }

  void visit(const proto::TensorProto& tensor) {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
    fs::path location;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") location = entry.value();
    }
    byFile_.try_emplace(location.lexically_normal(), tensor);
  }

  std::map<fs::path, proto::TensorProto> byFile_;
};

}  // namespace

std::vector<fs::path> externalFilesOf(const fs::path& model) {
  const ExternalTensors tensors(model);
  std::vector<fs::path> files;
  for (const auto& [file, tensor] : tensors.byFile()) files.push_back(file);
  return files;
}

void checkExternalFiles(const fs::path& model) {
  const ExternalTensors tensors(model);
  TensorDecoder decoder(model);
  for (const auto& [file, tensor] : tensors.byFile()) decoder.decode(tensor);
}

}  // namespace mir::onnx
