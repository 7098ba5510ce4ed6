#include "reading/description.h"

#include <algorithm>
#include <cctype>

#include "reading/model_file.h"

namespace mir::onnx {
namespace {

std::string typeText(const proto::TypeProto& type) {
  if (type.has_sequence_type()) return "seq(" + typeText(type.sequence_type().elem_type()) + ")";
  if (type.has_optional_type())
    return "optional(" + typeText(type.optional_type().elem_type()) + ")";
  if (type.tensor_type().elem_type() == proto::TensorProto::UNDEFINED) return {};
  std::string name(dataTypeName(type.tensor_type().elem_type()));
  std::transform(name.begin(), name.end(), name.begin(), [](char c) { return std::tolower(c); });
  return "tensor(" + name + ")";
}

Declaration::Extent extentOf(const proto::TensorShapeProto::Dimension& dim) {
  if (!dim.dim_param().empty()) return dim.dim_param();
  if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
  return {};
}

Declaration declarationOf(const proto::ValueInfoProto& value) {
  Declaration declaration = {value.name(), typeText(value.type()), {}};
  if (!value.type().tensor_type().has_shape()) return declaration;
  std::vector<Declaration::Extent>& shape = declaration.shape.emplace();
  for (const auto& dim : value.type().tensor_type().shape().dim()) shape.push_back(extentOf(dim));
  return declaration;
}

// An output may leave its type out, and one that the IR lacks is refused on import.
Type declaredType(const proto::ValueInfoProto& value) {
  try {
    return unwrapType(value.type()).type;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Description descriptionOf(const proto::ModelProto& model) {
  Description description;
  description.metadata = {.producer = model.producer_name(),
                          .graphName = model.graph().name(),
                          .domain = model.domain(),
                          .description = model.doc_string(),
                          .version = model.model_version(),
                          .graphDescription = model.graph().doc_string()};
  for (const auto& entry : model.metadata_props())
    description.metadata.properties[entry.key()] = entry.value();
  for (const auto& input : model.graph().input())
    description.inputs.push_back(declarationOf(input));
  for (const auto& output : model.graph().output())
    description.outputs.push_back(declarationOf(output));
  return description;
}

Signature signatureOf(const proto::GraphProto& graph) {
  Signature signature;
  for (const proto::ValueInfoProto* input : runtimeInputs(graph)) {
    signature.inputs.push_back(input->name());
    signature.inputTypes.push_back(declaredType(*input));
  }
  for (const proto::ValueInfoProto* input : overridableInputs(graph)) {
    signature.overridable.push_back(input->name());
    signature.overridableTypes.push_back(declaredType(*input));
  }
  for (const proto::ValueInfoProto& output : graph.output()) {
    signature.outputs.push_back(output.name());
    signature.outputTypes.push_back(declaredType(output));
  }
  return signature;
}

Description describeModel(const std::filesystem::path& path) {
  return descriptionOf(readModelFile(path).model);
}

Signature readSignature(const std::filesystem::path& path) {
  return signatureOf(readModelFile(path).model.graph());
}

}  // namespace mir::onnx
