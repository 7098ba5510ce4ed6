#pragma once

#include <fmt/format.h>

#include "machine.h"
#include "support/graphs.h"

namespace mir::test {

const cpu::Simd& wideSimd();

/// Each instruction set that this CPU has, and AVX-512's shapes in any case, on 1 and on 3 threads.
inline const std::vector<std::pair<std::string, std::shared_ptr<const Backend>>>& cpuBackends() {
  static const auto kBackends = [] {
    std::vector<const cpu::Simd*> sets = {&wideSimd()};
    for (const char* cap : {"portable", "avx2", "avx512"}) {
      if (&cpu::chooseSimd(cap) != sets.back()) sets.push_back(&cpu::chooseSimd(cap));
    }
    std::vector<std::pair<std::string, std::shared_ptr<const Backend>>> backends;
    for (const cpu::Simd* simd : sets) {
      for (const int threads : {1, 3}) {
        backends.emplace_back(fmt::format("{} on {} threads", simd->name, threads),
                              cpu::createBackend(*simd, threads));
      }
    }
    return backends;
  }();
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
