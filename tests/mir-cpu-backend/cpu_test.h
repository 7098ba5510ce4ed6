#pragma once

#include <fmt/format.h>

#include "machine.h"
#include "support/graphs.h"

namespace mir::test {

const cpu::InstructionSet& wideVectors();

/// Each instruction set that this CPU has, and AVX-512's shapes in any case.
inline std::vector<cpu::Target> cpuTargets() {
  std::vector<cpu::Target> targets = {cpu::targetFor(wideVectors(), /*usesExtensions=*/true)};
  for (const char* cap : {"portable", "avx2", ""}) {
    const cpu::Target target = cpu::targetFor(*cpu::chooseTarget(cap).isa, /*usesExtensions=*/true);
    if (target.microkernels != targets.back().microkernels) targets.push_back(target);
  }
  return targets;
}

using NamedBackends = std::vector<std::pair<std::string, std::shared_ptr<const Backend>>>;

/// Each of those on 1 thread, and on 3 without the microkernels that some CPUs lack.
inline NamedBackends makeCpuBackends(bool roundsToBf16) {
  NamedBackends backends;
  for (const cpu::Target& target : cpuTargets()) {
    const cpu::Target basic = cpu::targetFor(*target.isa, /*usesExtensions=*/false);
    backends.emplace_back(fmt::format("{} on 1 thread", target.isa->name),
                          cpu::createBackend(target, 1, roundsToBf16));
    backends.emplace_back(fmt::format("{} on 3 threads", target.isa->name),
                          cpu::createBackend(basic, 3, roundsToBf16));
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
