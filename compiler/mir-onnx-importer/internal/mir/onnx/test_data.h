#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "mir/onnx/importer.h"

namespace mir::onnx {

/// readValue, for the file that stands for `names[position]`. Throws if the file itself bears
/// another of those names, because some runners go by position and others by name.
Tensor readValueAt(const std::filesystem::path& path, const Type& type,
                   std::span<const std::string> names, size_t position);

/// The initializers that a data set gives values for: the names in the files input_K.pb that follow
/// those of the model's other inputs. Throws if one is not among the overridable.
std::vector<std::string> initializersFedBy(const std::filesystem::path& dataSet,
                                           const Signature& signature);
/// The same, with their values.
std::map<std::string, Tensor> readOverrides(const std::filesystem::path& dataSet,
                                            const Signature& signature);

}  // namespace mir::onnx
