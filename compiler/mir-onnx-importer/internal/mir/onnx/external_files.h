#pragma once

#include <filesystem>
#include <vector>

namespace mir::onnx {

/// The files that a model names for its external data, relative to its folder. Every tensor counts,
/// used or not: those of subgraphs, attributes and functions too. The files need not exist.
std::vector<std::filesystem::path> externalFilesOf(const std::filesystem::path& model);

/// Throws unless each of those files can be read, and lies where external data may.
void checkExternalFiles(const std::filesystem::path& model);

}  // namespace mir::onnx
