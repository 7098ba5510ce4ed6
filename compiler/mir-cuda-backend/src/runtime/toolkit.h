#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Where NVIDIA's libraries may lie.
namespace mir::cuda {

/// The files to try for a library of the Toolkit, such as "cublas": for each major version that the
/// driver can run, the newest first, the loader's own path and then pip's `package`.
std::vector<std::string> toolkitFiles(std::string_view name, std::string_view package);

/// The same for a library with a version of its own.
std::vector<std::string> libraryFiles(const std::string& file, std::string_view package);

}  // namespace mir::cuda
