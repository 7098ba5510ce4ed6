#include "differential.h"

#include <algorithm>

#include "mir/loading.h"
#include "mir/program.h"
#include "mir/text.h"
#include "verifier/checks.h"

namespace mir::test {
namespace {

bool isValid(const Graph& graph, std::span<const Tensor> inputs) {
  try {
    bindInputs(graph, inputs);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

// One context takes every set of inputs, so that binding again is tested too.
std::optional<Differential::Difference> Differential::findDifference(
    const Graph& graph, std::span<const std::vector<Tensor>> inputs, bool optimizes,
    Coverage& coverage) const {
  const checking::Noise noise = {.operandError = checking::operandErrorOf(options_.precision)};
  std::optional<Context> context;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!isValid(graph, inputs[i])) continue;
    try {
      if (!context) {
        std::vector<Remark> remarks;
        LoadOptions load = options_.load;
        load.optimize = optimizes;
        load.explain = [&](const Remark& remark) { remarks.push_back(remark); };
        const Program program = compileGraph(graph.clone(), backend_, load);
        context.emplace(program);
        ++coverage.graphs;
        for (const Remark& remark : remarks)
          ++(remark.reason.empty() ? coverage.fired : coverage.declined)[remark.rule];
        for (size_t step = 0; step < program.plan().steps.size(); ++step)
          ++coverage.kernels[program.isFallback(step)
                                 ? "(interpreter)"
                                 : std::string(nameOf(program.plan().steps[step].op))];
      }
      const std::vector<Tensor> outputs = context->run(inputs[i]);
      ++coverage.runs;
      const auto isEmpty = [](const Tensor& each) { return each.size() == 0; };
      if (std::all_of(outputs.begin(), outputs.end(), isEmpty)) ++coverage.emptyRuns;
      const checking::Judgement judgement = checking::judge(graph, inputs[i], outputs, noise);
      if (judgement.divergence) return Difference{i, judgement.divergence->toString()};
      if (judgement.checkedNothing()) ++coverage.blindRuns;
    } catch (const Error& error) {
      return Difference{i, error.what()};
    }
  }
  return std::nullopt;
}

std::optional<Differential::Failure> Differential::test(uint64_t seed) {
  RandomCase random = randomCase(seed);
  // Without the passes, kernels meet the views that the rules would have absorbed.
  const bool optimizes = options_.load.optimize && seed % 8 != 7;
  const std::optional<Difference> first =
      findDifference(random.graph, random.inputs, optimizes, coverage_);
  if (!first) return std::nullopt;

  Coverage ignored;
  const auto differenceIn = [&](const checking::Example& example) {
    return findDifference(example.graph, {&example.inputs, 1}, optimizes, ignored);
  };
  checking::Example smallest =
      checking::shrink({std::move(random.graph), random.inputs[first->inputs]},
                       [&](const checking::Example& example) {
                         return differenceIn(example) ? std::optional<size_t>(0) : std::nullopt;
                       });
  Failure failure = {toText(smallest.graph), differenceIn(smallest).value_or(*first).text, {}};
  for (size_t i = 0; i < smallest.inputs.size(); ++i)
    failure.graph += "# " + smallest.graph.inputs()[i].name + " is " +
                     smallest.inputs[i].type().toString() + "\n";
  VerifyOptions options = options_;
  options.load.optimize = optimizes;
  if (!options.reproducer.empty()) options.reproducer /= std::to_string(seed);
  try {
    failure.verdict =
        checking::verifyGraph(std::move(smallest.graph), smallest.inputs, backend_, options);
  } catch (const Error& error) {
    failure.verdict.notes.emplace_back(error.what());
  }
  return failure;
}

}  // namespace mir::test
