#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace mir::onnx {

/// What an ONNX file says about itself. None of it changes a result.
struct Metadata {
  std::string producer;
  std::string graphName;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::map<std::string, std::string> properties;
  std::string graphDescription = {};
};

/// An input or output as the file declares it.
struct Declaration {
  /// Unknown, a number or a name.
  using Extent = std::variant<std::monostate, int64_t, std::string>;

  std::string name;
  std::string type;  ///< In ONNX's spelling, such as "tensor(float)". Empty if it isn't declared.
  std::optional<std::vector<Extent>> shape;
};

struct Description {
  Metadata metadata;
  std::vector<Declaration> inputs;  ///< Initializers that are listed as inputs included.
  std::vector<Declaration> outputs;
};

/// Works even if the model can't be imported.
Description describeModel(const std::filesystem::path& path);

}  // namespace mir::onnx
