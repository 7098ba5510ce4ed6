#include "runtime/toolkit.h"

#include <fmt/format.h>

#include <algorithm>

#include "mir/cuda_packages.h"
#include "runtime/driver.h"

namespace mir::cuda {

std::vector<std::string> toolkitFiles(std::string_view name, std::string_view package) {
  // The functions that we call are the same in these.
  constexpr int kOldestMajor = 12;
  constexpr int kNewestMajor = 13;
  std::vector<std::string> files;
  const int newest = std::clamp(driverVersion() / kVersionsPerMajor, kOldestMajor, kNewestMajor);
  for (int major = newest; major >= kOldestMajor; --major) {
    // Since CUDA 13, the packages share one folder.
    const std::string folder =
        major == kOldestMajor ? std::string(package) : fmt::format("cu{}", major);
    const std::vector<std::string> more =
        libraryFiles(fmt::format("lib{}.so.{}", name, major), folder);
    files.insert(files.end(), more.begin(), more.end());
  }
  return files;
}

std::vector<std::string> libraryFiles(const std::string& file, std::string_view package) {
  std::vector<std::string> files = {file};
  for (const std::filesystem::path& root : packageFolders())
    files.push_back(root / package / "lib" / file);
  return files;
}

}  // namespace mir::cuda
