#include "mir/support/cgroups.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

namespace mir {
namespace {

namespace fs = std::filesystem;
using Limit = std::optional<int64_t>;

// Where a hierarchy is usually mounted. Version 2 has one, which names no controllers.
std::vector<fs::path> mountsOf(const std::string& controllers, const std::string& wanted,
                               const fs::path& base) {
  if (controllers.empty()) return {base, base / "unified"};
  if (("," + controllers + ",").find("," + wanted + ",") == std::string::npos) return {};
  return {base / controllers, base / wanted};
}

// Not all of them exist: a container often sees its own group at the mount itself.
std::vector<fs::path> groupFolders(const std::string& controller, const std::string& root) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(memberships, number, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    for (const fs::path& mount : mountsOf(controllers, controller, root + "/sys/fs/cgroup")) {
      folders.push_back(mount);
      for (const fs::path& name : fs::path(group).relative_path()) {
        if (name == "..") break;
        folders.push_back(folders.back() / name);
      }
    }
  }
  return folders;
}

// No limit reads "max" or -1.
Limit readLimit(std::istream& in) {
  int64_t value = 0;
  return in >> value && value > 0 ? Limit(value) : std::nullopt;
}

Limit readLimit(const fs::path& path) {
  std::ifstream file(path);
  return readLimit(file);
}

Limit cpusFor(Limit quota, Limit period) {
  return quota && period ? Limit((*quota - 1) / *period + 1) : std::nullopt;
}

void tighten(Limit& limit, Limit other) {
  if (other) limit = std::min(limit.value_or(*other), *other);
}

}  // namespace

Limit cgroupCpuQuota(const std::string& root) {
  Limit cpus;
  for (const fs::path& folder : groupFolders("cpu", root)) {
    std::ifstream both(folder / "cpu.max");
    const Limit quota = readLimit(both);
    tighten(cpus, cpusFor(quota, readLimit(both)));
    tighten(cpus, cpusFor(readLimit(folder / "cpu.cfs_quota_us"),
                          readLimit(folder / "cpu.cfs_period_us")));
  }
  return cpus;
}

Limit cgroupMemoryLimit(const std::string& root) {
  Limit bytes;
  for (const fs::path& folder : groupFolders("memory", root)) {
    tighten(bytes, readLimit(folder / "memory.max"));
    tighten(bytes, readLimit(folder / "memory.limit_in_bytes"));
  }
  return bytes;
}

}  // namespace mir
