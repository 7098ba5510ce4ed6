#include "random_case.h"

#include "generator/motifs.h"

namespace mir::test {
namespace {

std::vector<Value> chooseOutputs(Generator& g) {
  const std::vector<Value>& values = g.scope().pool;
  std::vector<Value> outputs = {values.back()};
  for (size_t i = 1; i + 1 < values.size(); ++i) {
    if (values[i].uses().empty()) outputs.push_back(values[i]);
  }
  // A value that is also an output can't be fused away.
  if (g.oneIn(5)) outputs.push_back(g.pick(g.scope().operations())->result());
  return outputs;
}

std::vector<Tensor> chooseInputs(Generator& g, const Graph& graph, const Bindings& sizes) {
  std::vector<Tensor> inputs;
  for (const auto& [name, value] : graph.inputs()) {
    const Outliers outliers = {.oddFloats = g.recipe().oddFloats,
                               .extremeIntegers = g.recipe().extremeIntegers};
    inputs.push_back(randomTensor(g, value.element(), evaluate(value.shape(), sizes), outliers));
  }
  return inputs;
}

}  // namespace

RandomCase randomCase(uint64_t seed) {
  Generator g(seed);
  while (g.scope().pool.empty())
    g.attempt([&] { return g.input(g.randomShape(1 + g.below(4)), g.recipe().element); });
  grow(g, 1 + g.below(g.recipe().largest > 40 ? 3 : 6));
  if (seed % 10 == 1) g.attempt([&] { return maskedEncoder(g, g.scope().pool.back()); });

  RandomCase result = {.graph = g.scope().finish(chooseOutputs(g))};
  for (size_t run = 0; run < Symbols::kRuns; ++run)
    result.inputs.push_back(chooseInputs(g, result.graph, g.symbols().inRun(run)));
  return result;
}

}  // namespace mir::test
