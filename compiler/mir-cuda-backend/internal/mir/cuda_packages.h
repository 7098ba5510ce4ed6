#pragma once

#include <filesystem>
#include <vector>

/// The folders named `nvidia` in which pip installs NVIDIA's libraries.
namespace mir::cuda {

/// For Python, which knows its own path. It must precede the first backend.
void addPackageFolder(const std::filesystem::path& folder);

/// Those that were added, and then that of the active virtual or conda environment.
std::vector<std::filesystem::path> packageFolders();

}  // namespace mir::cuda
