#pragma once

#include <filesystem>

#include "mir/tensor.h"

/// Keeps the weights that a conversion has to copy or compute out of its memory.
namespace mir {

/// While one lives, `spilled` may use unnamed files in its folder, on the thread that made it.
class SpillFolder {
 public:
  explicit SpillFolder(std::filesystem::path folder);
  SpillFolder(const SpillFolder&) = delete;
  SpillFolder& operator=(const SpillFolder&) = delete;
  ~SpillFolder();
};

/// The same weights, which are not to be written to: mapped from a file if they are large, much
/// memory is already in use, and a SpillFolder has room.
Tensor spilled(Tensor weights);

}  // namespace mir
