#include "machine.h"

#include <sched.h>
#include <unistd.h>

#include "mir/support/format.h"

namespace mir::cpu {
namespace {

int allowedCpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

int64_t level2Size() {
  constexpr int64_t kIfUnknown = 512 << 10;
  const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported > 0 ? std::clamp<int64_t>(reported, 256 << 10, 2 << 20) : kIfUnknown;
}

}  // namespace

Machine::Machine(const Simd& simd, int threads)
    : simd(simd), level2Bytes(level2Size()), pool(threads > 0 ? threads : allowedCpus()) {}

int64_t Machine::tasksFor(double work) const {
  // A smaller task costs more to hand to another core than to do.
  constexpr double kSmallestTask = 1 << 17;
  // More tasks than threads let the others make up for one that is held back.
  const int64_t most = pool.threads() == 1 ? 1 : 4 * pool.threads();
  return static_cast<int64_t>(std::clamp(work / kSmallestTask, 1.0, static_cast<double>(most)));
}

const Simd& chooseSimd(std::string_view cap) {
  if (!cap.empty() && cap != "avx512" && cap != "avx2" && cap != "portable") {
    fail("the instruction set {} is not one of avx512, avx2 and portable", quote(cap));
  }
#ifdef __x86_64__
  const bool hasAvx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool hasAvx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (hasAvx512 && (cap.empty() || cap == "avx512")) return avx512Simd();
  if (hasAvx2 && cap != "portable") return avx2Simd();
#endif
  return portableSimd();
}

}  // namespace mir::cpu
