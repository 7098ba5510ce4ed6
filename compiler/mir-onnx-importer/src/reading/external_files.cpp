#include "mir/onnx/external_files.h"

#include <map>

#include "reading/model_file.h"
#include "reading/tensor_decoder.h"
#include "reading/tensor_walk.h"

namespace mir::onnx {
namespace {

namespace fs = std::filesystem;

// The first tensor that lies in each external file.
std::map<fs::path, proto::TensorProto> externalTensorsOf(const fs::path& path) {
  std::map<fs::path, proto::TensorProto> byFile;
  const auto note = [&](const proto::TensorProto& tensor) {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
    fs::path location;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") location = entry.value();
    }
    byFile.try_emplace(location.lexically_normal(), tensor);
  };
  proto::ModelProto model = readModelFile(path).model;
  forEachTensor(model, note);
  for (const proto::FunctionProto& function : model.functions()) {
    constexpr int kAttributeDefaults = 11;
    const std::string bytes = function.SerializeAsString();
    for (const std::string_view field : fieldsNumbered(bytes, kAttributeDefaults)) {
      proto::AttributeProto attribute;
      if (attribute.ParseFromArray(field.data(), static_cast<int>(field.size())))
        forEachTensor(attribute, note);
    }
  }
  return byFile;
}

}  // namespace

std::vector<fs::path> externalFilesOf(const fs::path& model) {
  std::vector<fs::path> files;
  for (const auto& [file, tensor] : externalTensorsOf(model)) files.push_back(file);
  return files;
}

void checkExternalFiles(const fs::path& model) {
  TensorDecoder decoder(model);
  for (const auto& [file, tensor] : externalTensorsOf(model)) decoder.decode(tensor);
}

}  // namespace mir::onnx
