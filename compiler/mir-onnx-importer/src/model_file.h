#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "mir/support/files.h"
#include "mir/tensor.h"
#include "mir_onnx.pb.h"

namespace mir::onnx {

/// The type with this TensorProto.DataType number or name. Throws for one that the IR lacks.
ElementType elementTypeOf(int64_t dataType);
ElementType elementTypeOf(const std::string& dataTypeName);

int32_t dataTypeOf(ElementType element);
/// Such as "FLOAT".
std::string_view dataTypeName(int64_t dataType);

/// The element type and container, and the tensor type within; null if it is no kind of tensor.
std::pair<Type, const proto::TypeProto::Tensor*> unwrapType(const proto::TypeProto& type);

/// The contents of each length-delimited field with this number. The installed schema may be older
/// than the model, so the newer fields are read this way.
std::vector<std::string_view> fieldsNumbered(std::string_view message, int number);

/// Turns TensorProtos into tensors, mapping each external data file once.
class TensorDecoder {
 public:
  /// External data is looked for beside `file`.
  explicit TensorDecoder(std::filesystem::path file) : file_(std::move(file)) {}

  /// `rawData` stands in for the field of that name, if it was left in the mapped file.
  Tensor decode(const proto::TensorProto& tensor, const std::optional<MappedFile>& rawData = {});
  Tensor decode(const proto::SparseTensorProto& tensor);

 private:
  MappedFile externalData(const proto::TensorProto& tensor, size_t bytes);
  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path file_;
  std::map<std::string, MappedFile> externalFiles_;
};

/// A parsed model, whose initializers' bytes were never copied.
struct ModelFile {
  proto::ModelProto model;
  std::vector<std::optional<MappedFile>> rawData;  ///< For each of the graph's initializers.
};

/// If the file is no model, the error says what it seems to be.
ModelFile readModelFile(const std::filesystem::path& path);

}  // namespace mir::onnx
