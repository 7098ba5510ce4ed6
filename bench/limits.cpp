// The float32 peak and the memory bandwidth of this many threads, which bound what any engine can
// do.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "mir/support/memory.h"

namespace {

constexpr int kSums = 12;
constexpr int64_t kSteps = 2'000'000;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

template <class Vector>
inline __attribute__((always_inline)) double multiplyAndAdd() {
  constexpr int kLanes = sizeof(Vector) / sizeof(float);
  volatile float seed = 0.5F;
  const Vector factor = Vector{} + seed;
  Vector sums[kSums];
  for (Vector& sum : sums) sum = Vector{} + seed;
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll kSums
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < kLanes; ++lane) seed = sum[lane];
  }
  return 2.0 * kLanes * kSums * kSteps;
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) double withAvx512() { return multiplyAndAdd<Floats16>(); }
__attribute__((target("avx2,fma"))) double withAvx2() { return multiplyAndAdd<Floats8>(); }
#endif

double compute() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return withAvx512();
  if (__builtin_cpu_supports("fma")) return withAvx2();
#endif
  return multiplyAndAdd<Floats4>();
}

// One word of each cache line, in several streams, which memory serves faster than one.
double stream(const std::byte* data, size_t bytes) {
  constexpr size_t kStreams = 4;
  constexpr size_t kLine = 64;
  const size_t length = bytes / kStreams / kLine * kLine - 67 * kLine;
  for (size_t at = 0; at < length; at += kLine) {
    for (size_t i = 0; i < kStreams; ++i)
      static_cast<void>(*reinterpret_cast<const volatile uint64_t*>(data + i * length + at));
  }
  return static_cast<double>(kStreams * length);
}

// The best of several tries, in billions of what `work(thread)` counts per second.
double bestRate(int threads, const auto& work) {
  constexpr int kTries = 6;
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::vector<double> done(threads);
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> others;
      for (int i = 1; i < threads; ++i) others.emplace_back([&, i] { done[i] = work(i); });
      done[0] = work(0);
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, done[0] * threads / seconds.count() / 1e9);
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) try {
  const int threads = argc > 1 ? std::stoi(argv[1]) : 1;
  constexpr size_t kBytes = size_t{768} << 20;
  const std::shared_ptr<std::byte> memory = mir::allocateBytes(kBytes);
  std::memset(memory.get(), 1, kBytes);
  const size_t share = kBytes / 64 / threads * 64;
  fmt::print("{{\"gflops\": {:.1f}, \"gbps\": {:.1f}}}\n",
             bestRate(threads, [](int /*thread*/) { return compute(); }),
             bestRate(threads, [&](int i) { return stream(memory.get() + i * share, share); }));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
