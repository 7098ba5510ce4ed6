#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace mir {

/// From the first configuration file beside the model that has an `eos_token_id`.
std::vector<int64_t> readStopTokens(const std::filesystem::path& model);

}  // namespace mir
