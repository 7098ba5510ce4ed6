#include <cstdlib>
#include <mutex>

#include "mir/cuda_packages.h"

namespace mir::cuda {
namespace {

namespace fs = std::filesystem;

std::mutex addedMutex;
std::vector<fs::path> added;

}  // namespace

void addPackageFolder(const fs::path& folder) {
  const std::scoped_lock lock(addedMutex);
  added.push_back(folder);
}

std::vector<fs::path> packageFolders() {
  const std::scoped_lock lock(addedMutex);
  std::vector<fs::path> folders = added;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* environment = std::getenv(variable);
    if (environment == nullptr || *environment == '\0') continue;
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(fs::path(environment) / "lib", absent)) {
      if (entry.path().filename().string().starts_with("python"))
        folders.push_back(entry.path() / "site-packages/nvidia");
    }
  }
  return folders;
}

}  // namespace mir::cuda
