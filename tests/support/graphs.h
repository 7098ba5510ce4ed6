#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "mir/backend.h"
#include "mir/compare.h"
#include "mir/error.h"
#include "mir/graph.h"

/// Tests write their graphs in the text form, and compare with the unoptimised interpreter.
namespace mir::test {

/// Parses text without its header. If it declares no output, %y is the output. A constant written
/// as `random f32[4, 5]` is filled by randomTensor.
Graph graphOf(std::string_view text);

/// The graph after the standard rules.
Graph optimized(const Graph& graph);

Bindings sizes(std::initializer_list<std::pair<std::string_view, int64_t>> values);

/// Seeded. Floats lie in [-1, 1], signed integers in [-3, 3], and unsigned ones in [0, 6].
Tensor randomTensor(ElementType element, const Extents& shape, uint32_t seed);
std::vector<Tensor> randomInputs(const Graph& graph, const Bindings& bindings = {});

Tensor reals(Extents shape, std::initializer_list<double> values,
             ElementType element = ElementType::F32);
Tensor integers(Extents shape, std::initializer_list<int64_t> values,
                ElementType element = ElementType::I64);

inline constexpr Tolerance kTight = {1e-5, 1e-5};

void expectAgreement(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                     const Tolerance& tolerance = kTight);

/// Compiles the graph once as it is and once optimised, and expects each to need no fallback and
/// to agree with the interpreter on every set of inputs.
void expectBackendAgrees(const std::shared_ptr<const Backend>& backend, const Graph& graph,
                         const std::vector<std::vector<Tensor>>& inputSets,
                         const Tolerance& tolerance = kTight);
/// The same in two parts, so that several backends can share the interpreter's work.
std::vector<std::vector<Tensor>> interpretEach(const Graph& graph,
                                               const std::vector<std::vector<Tensor>>& inputSets);
void expectBackendGives(const std::shared_ptr<const Backend>& backend, const Graph& graph,
                        const std::vector<std::vector<Tensor>>& inputSets,
                        const std::vector<std::vector<Tensor>>& expected,
                        const Tolerance& tolerance);
/// The same, on random inputs of each of these sizes.
void expectBackendAgrees(const std::shared_ptr<const Backend>& backend, std::string_view text,
                         const std::vector<Bindings>& sizeSets = {{}},
                         const Tolerance& tolerance = kTight);

/// Matches a callable that throws an Error whose message contains `part`.
inline auto refusesWith(const std::string& part) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

}  // namespace mir::test
