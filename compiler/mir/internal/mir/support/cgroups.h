#pragma once

#include <cstdint>
#include <optional>
#include <string>

/// What a container or a service manager allows this process: the tightest limit of its control
/// group and of those above it, in version 1 or 2. `root` goes before /proc and /sys, for tests.
namespace mir {

/// In CPUs, rounded up.
std::optional<int64_t> cgroupCpuQuota(const std::string& root = "");
/// In bytes.
std::optional<int64_t> cgroupMemoryLimit(const std::string& root = "");

}  // namespace mir
