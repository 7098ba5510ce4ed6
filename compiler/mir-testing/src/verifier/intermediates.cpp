#include "mir/intermediates.h"

#include <algorithm>

#include "mir/interpreter.h"
#include "mir/loading.h"
#include "mir/plan/memory_plan.h"
#include "mir/runtime/compilation.h"
#include "mir/support/format.h"
#include "rounding/wide_float16.h"
#include "verifier/checks.h"

namespace mir {
namespace {

using namespace checking;

Value findNamed(const Graph& graph, const std::string& name) {
  for (const NamedValue& output : graph.outputs()) {
    if (output.name == name) return output.value;
  }
  for (const Operation* operation : graph.operations()) {
    for (const Value result : resultsOf(*operation)) {
      if (!name.empty() && result.name() == name) return result;
    }
  }
  fail("the model has no tensor named {}", quote(name));
}

// A value's name passes to whatever replaces it, so unique names lead back to the unfused graph.
// Two imports of one model number their operations alike.
std::map<std::string, Value> labelValues(const Graph& graph, const Graph& twin) {
  std::map<std::string, Value> originals;
  for (const Operation* operation : graph.operations()) {
    for (size_t i = 0; i < operation->resultCount(); ++i) {
      const std::string label = fmt::format("{}.{}", operation->id(), i);
      operation->result(i).setName(label);
      originals[label] = twin.find(operation->id())->result(i);
    }
  }
  return originals;
}

// Runs the program, and keeps all that its own steps compute.
Tensors runAndKeep(const Program& program, std::span<const Tensor> inputs, Values& values) {
  for (size_t i = 0; i < inputs.size(); ++i)
    values.set(program.graph().inputs()[i].value, inputs[i]);
  values.bindings = bindInputs(program.graph(), inputs);
  return Context(program).observe(inputs, [&](const ObservedStep& observed) {
    observed.run();
    if (&observed.plan != &program.plan() || observed.step().kind == "Copy") return;
    values.bindings = observed.bindings;
    for (const Value result : resultsOf(*observed.step().origin)) {
      const Tensor stored = observed.read(memoryOf(observed.plan).views.at(result.output()));
      values.set(result, convertedTo(result.element(), stored));
    }
  });
}

}  // namespace

RunWithIntermediates runAndFetch(const ModelSource& model, std::span<const Tensor> inputs,
                                 std::span<const std::string> names,
                                 const std::shared_ptr<const Backend>& backend,
                                 const LoadOptions& options) {
  if (!backend) fail("there is no backend to run on");
  Graph graph = importFor(model, inputs, options.import);
  onnx::ImportOptions exposing = options.import;
  exposing.extraOutputs.assign(names.begin(), names.end());
  const Graph unfused = importFor(model, inputs, exposing);
  return withErrorContext(
      [&] { return model.name(); },
      [&] {
        std::vector<Value> wanted;
        for (const std::string& name : names) wanted.push_back(findNamed(unfused, name));
        const std::map<std::string, Value> originals = labelValues(graph, unfused);
        // Lowered in place, so that the steps' origins are among the program's own values.
        RuleSets rules = rulesFor(options, *backend);
        runPasses(graph, std::move(rules.passes), options);
        runLowering(graph, std::move(rules.lowering), options);
        const Program program = compileProgram(std::move(graph), backend, evaluateOp, {});
        Values ran;
        RunWithIntermediates result = {runAndKeep(program, inputs, ran), {}};

        std::map<const Output*, Value> survivors;
        for (const Operation* operation : program.graph().operations()) {
          for (const Value value : resultsOf(*operation)) {
            if (originals.contains(value.name()))
              survivors[originals.at(value.name()).output()] = value;
          }
        }
        Values values;
        values.bindings = ran.bindings;
        const auto takeFromRun = [&](Value value) {
          const auto survivor = survivors.find(value.output());
          if (survivor != survivors.end())
            values.set(value, convertedTo(value.element(), ran.of(survivor->second)));
          return survivor != survivors.end();
        };
        for (const Value value : wanted) {
          const std::vector<const Operation*> missing = coneOf({&value, 1}, takeFromRun);
          const auto computes = [](const Operation* each) {
            return !isView(each->op()) && !each->operands().empty();
          };
          result.intermediates.push_back(
              {values.of(value), std::any_of(missing.begin(), missing.end(), computes)});
        }
        return result;
      });
}

}  // namespace mir
