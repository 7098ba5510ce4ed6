#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "mir/support/files.h"
#include "mir/tensor.h"
#include "mir_onnx.pb.h"

namespace mir::onnx {

/// Turns TensorProtos into tensors, mapping each external data file once.
class TensorDecoder {
 public:
  /// External data is looked for beside `file`.
  explicit TensorDecoder(std::filesystem::path file) : file_(std::move(file)) {}
  /// External data is one of these, and its location is its position.
  explicit TensorDecoder(std::span<const MappedFile> packed);

  /// `rawData` stands in for the field of that name, if it was left in the mapped file.
  Tensor decode(const proto::TensorProto& tensor, const std::optional<MappedFile>& rawData = {});
  Tensor decode(const proto::SparseTensorProto& tensor);

  /// The bytes of a tensor that is stored externally.
  MappedFile externalData(const proto::TensorProto& tensor);
  /// The locations of the external files that are mapped.
  std::vector<std::string> mappedLocations() const;

 private:
  MappedFile mapRange(const std::string& location, size_t offset, size_t bytes);
  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path file_;  // Empty if the model is packed.
  std::map<std::string, MappedFile> externalFiles_;
  size_t denseBytes_ = 0;  // Of the sparse tensors so far.
};

/// The elements as a TensorProto's raw_data holds them.
std::string rawDataOf(const Tensor& tensor);

}  // namespace mir::onnx
