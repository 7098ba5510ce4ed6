#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/command_line.h"
#include "mir/session.h"

namespace mir::tools {

/// A .npy file or a TensorProto, told apart by content. Errors name the file. If
/// `type` is a container, the file is a SequenceProto or an OptionalProto.
Tensor readTensorFile(const std::filesystem::path& path, const Type& type = {});

/// A file name for any tensor's name: what is unsafe in one becomes %XX, so that distinct names
/// stay distinct and none leaves its folder.
std::string fileNameFor(const std::string& name);

/// Reads input_K.pb or NAME.npy for each input.
std::vector<Tensor> readInputFolder(const std::filesystem::path& folder, const Session& session);

/// Reads those that are given for inputs that have an initializer.
std::map<std::string, Tensor> readOverrideFolder(const std::filesystem::path& folder,
                                                 const onnx::Signature& signature);

/// The flags that give a run its inputs.
class InputFlags {
 public:
  void declare(Arguments& arguments);
  bool isGiven() const { return !named_.empty() || !collection_.empty(); }
  /// The model's inputs that have an initializer, and are given all the same.
  std::vector<std::string> fedInitializers(const ModelSource& model) const;
  /// In the session's order. Throws unless each input is given.
  std::vector<Tensor> read(const Session& session) const;

 private:
  std::vector<std::string> named_;
  std::string collection_;
};

}  // namespace mir::tools
