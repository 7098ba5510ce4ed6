#include "mir/support/cgroups.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/graphs.h"

namespace mir::test {
namespace {

namespace fs = std::filesystem;

class Cgroups : public testing::Test {
 protected:
  ~Cgroups() override { fs::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }
  void join(const std::string& groups) const { write("proc/self/cgroup", groups); }
  void set(const std::string& path, const std::string& text) const {
    write("sys/fs/cgroup/" + path, text);
  }

  fs::path root_ = testing::TempDir() + "cgroups-" + std::to_string(getpid());
};

TEST_F(Cgroups, ThereMayBeNoLimit) {
  EXPECT_EQ(cgroupCpuQuota(root_), std::nullopt);
  join("1:cpu:/\n0::/");
  set("cpu.max", "max 100000");
  set("memory.max", "max");
  set("cpu/cpu.cfs_quota_us", "-1");
  set("cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cgroupCpuQuota(root_), std::nullopt);
  EXPECT_EQ(cgroupMemoryLimit(root_), std::nullopt);
}

TEST_F(Cgroups, TheTightestAncestorCountsAndAFractionRoundsUp) {
  join("0::/pods/pod:7/app");
  set("pods/cpu.max", "800000 100000");
  set("pods/pod:7/cpu.max", "125000 50000");
  set("pods/pod:7/app/cpu.max", "max 100000");
  set("pods/other/cpu.max", "100000 100000");
  set("pods/memory.max", "4096");
  set("pods/pod:7/app/memory.max", "8192");
  EXPECT_EQ(cgroupCpuQuota(root_), 3);
  EXPECT_EQ(cgroupMemoryLimit(root_), 4096);
}

TEST_F(Cgroups, AContainerOfVersion1SeesItsGroupAtTheMount) {
  join("5:cpuset:/small\n4:memory:/docker/a1\n3:cpu,cpuacct:/docker/a1");
  set("cpu,cpuacct/cpu.cfs_quota_us", "200000");
  set("cpu,cpuacct/cpu.cfs_period_us", "100000");
  set("cpu/small/cpu.cfs_quota_us", "100000");
  set("cpu/small/cpu.cfs_period_us", "100000");
  set("memory/memory.limit_in_bytes", "4096");
  EXPECT_EQ(cgroupCpuQuota(root_), 2);
  EXPECT_EQ(cgroupMemoryLimit(root_), 4096);
}

}  // namespace
}  // namespace mir::test
