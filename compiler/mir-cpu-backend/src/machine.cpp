#include "machine.h"

#include <sched.h>
#include <unistd.h>

#include "mir/support/cgroups.h"

namespace mir::cpu {
namespace {

int allowedCpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

// Threads beyond a quota would only use it up sooner, and then all wait for the next period.
int defaultThreads() {
  const int64_t cpus = allowedCpus();
  return static_cast<int>(std::min(cpus, cgroupCpuQuota().value_or(cpus)));
}

// Virtual machines may report no size, or an absurd one.
int64_t cacheSize(int name, int64_t usual) {
  const int64_t reported = sysconf(name);
  return reported > 0 ? std::clamp(reported, usual / 2, usual * 4) : usual;
}

}  // namespace

Machine::Machine(Target target, int threads, bool roundsToBf16)
    : isa(*target.isa),
      microkernels(std::move(target.microkernels)),
      roundsToBf16(roundsToBf16),
      level1Bytes(cacheSize(_SC_LEVEL1_DCACHE_SIZE, 32 << 10)),
      level2Bytes(cacheSize(_SC_LEVEL2_CACHE_SIZE, 512 << 10)),
      pool(threads > 0 ? threads : defaultThreads()) {}

int64_t Machine::tasksFor(double work) const {
  // A smaller task costs more to hand to another core than to do.
  constexpr double kSmallestTask = 1 << 16;
  // More tasks than threads let the others make up for one that is held back.
  const int64_t most = pool.threads() == 1 ? 1 : 4 * pool.threads();
  return static_cast<int64_t>(std::clamp(work / kSmallestTask, 1.0, static_cast<double>(most)));
}

}  // namespace mir::cpu
