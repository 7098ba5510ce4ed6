#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "mir/tensor.h"

namespace mir::onnx {

/// readValue, for the file that stands for `names[position]`. Throws if the file itself bears
/// another of those names, because some runners go by position and others by name.
Tensor readValueAt(const std::filesystem::path& path, const Type& type,
                   std::span<const std::string> names, size_t position);

}  // namespace mir::onnx
