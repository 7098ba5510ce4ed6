#pragma once

#include <filesystem>
#include <optional>

#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/tensor.h"
#include "mir_onnx.pb.h"
#include "reading/data_types.h"

namespace mir::onnx {

/// A fault in how a model is put together, or a limit that it passes. Unlike others, it is refused
/// even within a branch or a loop that might never run.
class MalformedModel : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void failMalformed(fmt::format_string<Args...> format, Args&&... args) {
  throw MalformedModel(fmt::format(format, std::forward<Args>(args)...));
}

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

inline bool isNumber(const proto::TensorShapeProto::Dimension& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0;
}
/// Such as "pixels[2]".
std::string axisName(const std::string& input, size_t axis);
/// The name that the model gives to a size or, if it gives none, that of the axis.
std::string dimensionName(const std::string& input, size_t axis,
                          const proto::TensorShapeProto::Dimension& dim);

/// The inputs that must be fed, because they have no initializer.
std::vector<const proto::ValueInfoProto*> runtimeInputs(const proto::GraphProto& graph);
/// The others, which are constants unless they are fed.
std::vector<const proto::ValueInfoProto*> overridableInputs(const proto::GraphProto& graph);

/// A parsed model, whose initializers' bytes were never copied.
struct ModelFile {
  proto::ModelProto model;
  std::vector<std::optional<MappedFile>> rawData;  ///< For each of the graph's initializers.
};

/// If the file is no model, the error says what it seems to be.
ModelFile parseModelFile(const MappedFile& file);
inline ModelFile readModelFile(const std::filesystem::path& path) {
  return parseModelFile(mapFile(path));
}

}  // namespace mir::onnx
