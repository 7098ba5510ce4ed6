#include "machine.h"

#include <sched.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "mir/support/format.h"

namespace mir::cpu {
namespace {

int allowedCpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

// Virtual machines may report no size, or an absurd one.
int64_t cacheSize(int name, int64_t usual) {
  const int64_t reported = sysconf(name);
  return reported > 0 ? std::clamp(reported, usual / 2, usual * 4) : usual;
}

#ifdef __x86_64__
// Of AVX-VNNI, which compilers' own checks have only lately learnt.
bool hasVexDotProducts() {
  unsigned eax = 0;
  unsigned ignored = 0;
  return __get_cpuid_count(7, 1, &eax, &ignored, &ignored, &ignored) != 0 && (eax >> 4 & 1) != 0;
}

Simd keeping(Simd simd, Words words, bool isPresent) {
  if (!isPresent) simd.multiply[static_cast<int>(words)] = nullptr;
  return simd;
}
#endif

}  // namespace

Machine::Machine(const Simd& simd, int threads, bool roundsToBf16)
    : simd(simd),
      roundsToBf16(roundsToBf16),
      level1Bytes(cacheSize(_SC_LEVEL1_DCACHE_SIZE, 32 << 10)),
      level2Bytes(cacheSize(_SC_LEVEL2_CACHE_SIZE, 512 << 10)),
      pool(threads > 0 ? threads : allowedCpus()) {}

int64_t Machine::tasksFor(double work) const {
  // A smaller task costs more to hand to another core than to do.
  constexpr double kSmallestTask = 1 << 16;
  // More tasks than threads let the others make up for one that is held back.
  const int64_t most = pool.threads() == 1 ? 1 : 4 * pool.threads();
  return static_cast<int64_t>(std::clamp(work / kSmallestTask, 1.0, static_cast<double>(most)));
}

Simd chooseSimd(std::string_view cap) {
  if (!cap.empty() && cap != "avx512" && cap != "avx2" && cap != "portable") {
    fail("the instruction set {} is not one of avx512, avx2 and portable", quote(cap));
  }
#ifdef __x86_64__
  const bool hasAvx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool hasAvx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (hasAvx512 && (cap.empty() || cap == "avx512")) {
    return keeping(keeping(avx512Simd(), Words::ByteQuads, __builtin_cpu_supports("avx512vnni")),
                   Words::BrainPairs, __builtin_cpu_supports("avx512bf16"));
  }
  if (hasAvx2 && cap != "portable")
    return keeping(avx2Simd(), Words::ByteQuads, cap != "avx2" && hasVexDotProducts());
#endif
  return portableSimd();
}

}  // namespace mir::cpu
