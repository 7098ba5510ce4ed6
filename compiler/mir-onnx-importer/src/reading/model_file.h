#pragma once

#include <filesystem>
#include <optional>

#include "mir/support/files.h"
#include "mir/tensor.h"
#include "mir_onnx.pb.h"
#include "reading/data_types.h"

namespace mir::onnx {

/// Throws if subgraphs and calls of functions are nested deeper than the limit.
void checkNesting(int depth);

struct UnwrappedType {
  Type type;  ///< The element type and the container, with no shape.
  const proto::TypeProto::Tensor* tensor = nullptr;  ///< Null if it is no kind of tensor.
};
/// Looks through an optional and a sequence to the tensor type within.
UnwrappedType unwrapType(const proto::TypeProto& type);

/// The contents of each length-delimited field with this number. The installed schema may be older
/// than the model, so the newer fields are read this way.
std::vector<std::string_view> fieldsNumbered(std::string_view message, int number);

/// The node's name or, since that is optional, its first output's.
const std::string& nameOf(const proto::NodeProto& node);

/// An initializer that is also listed as an input is treated as a constant, and left out here.
std::vector<const proto::ValueInfoProto*> runtimeInputs(const proto::GraphProto& graph);

/// A parsed model, whose initializers' bytes were never copied.
struct ModelFile {
  proto::ModelProto model;
  std::vector<std::optional<MappedFile>> rawData;  ///< For each of the graph's initializers.
};

/// If the file is no model, the error says what it seems to be.
ModelFile readModelFile(const std::filesystem::path& path);

}  // namespace mir::onnx
