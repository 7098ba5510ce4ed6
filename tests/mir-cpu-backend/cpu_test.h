#pragma once

#include <fmt/format.h>

#include "machine.h"
#include "support/graphs.h"

namespace mir::test {

const cpu::Simd& wideSimd();

using NamedBackends = std::vector<std::pair<std::string, std::shared_ptr<const Backend>>>;

/// Each instruction set that this CPU has, and AVX-512's shapes in any case, on 1 and on 3 threads.
/// Only the first of those two has the dot products that some CPUs lack.
inline NamedBackends makeCpuBackends(bool roundsToBf16) {
  std::vector<cpu::Simd> sets = {wideSimd()};
  for (const char* cap : {"portable", "avx2", ""}) {
    const cpu::Simd simd = cpu::chooseSimd(cap);
    if (!std::equal(std::begin(simd.multiply), std::end(simd.multiply), sets.back().multiply))
      sets.push_back(simd);
  }
  NamedBackends backends;
  for (cpu::Simd simd : sets) {
    backends.emplace_back(fmt::format("{} on 1 thread", simd.name),
                          cpu::createBackend(simd, 1, roundsToBf16));
    for (const cpu::Words words : {cpu::Words::BrainPairs, cpu::Words::ByteQuads})
      simd.multiply[static_cast<int>(words)] = nullptr;
    backends.emplace_back(fmt::format("{} on 3 threads", simd.name),
                          cpu::createBackend(simd, 3, roundsToBf16));
  }
  return backends;
}

inline const NamedBackends& cpuBackends() {
  static const NamedBackends kBackends = makeCpuBackends(false);
  return kBackends;
}

inline void checkOn(const Graph& graph, const std::vector<std::vector<Tensor>>& inputSets,
                    const Tolerance& tolerance = kTight) {
  const std::vector<std::vector<Tensor>> expected = interpretEach(graph, inputSets);
  for (const auto& [name, backend] : cpuBackends()) {
    SCOPED_TRACE(name);
    expectBackendGives(backend, graph, inputSets, expected, tolerance);
  }
}

inline void check(std::string_view text, const std::vector<Bindings>& sizeSets = {{}},
                  const Tolerance& tolerance = kTight) {
  SCOPED_TRACE(std::string(text));
  const Graph graph = graphOf(text);
  std::vector<std::vector<Tensor>> inputSets;
  for (const Bindings& bindings : sizeSets) inputSets.push_back(randomInputs(graph, bindings));
  checkOn(graph, inputSets, tolerance);
}

/// For sums of hundreds of terms of size 1.
inline constexpr Tolerance kLongSums = {1e-5, 1e-4};
/// A float32 sum may round to the neighbour of the exact one, which later steps then carry along.
inline constexpr Tolerance kHalfPrecision = {1e-2, 1e-2};

}  // namespace mir::test
