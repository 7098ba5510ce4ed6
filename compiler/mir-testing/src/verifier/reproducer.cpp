// Cuts a fault out of its model. Every candidate goes through a file and the whole compiler again,
// so what is written is known to fail.

#include <sstream>

#include "mir/builder.h"
#include "mir/golden.h"
#include "mir/onnx/exporter.h"
#include "mir/onnx/pieces.h"
#include "mir/support/format.h"
#include "mir/text.h"
#include "verifier/checks.h"

namespace mir::checking {
namespace {

// The values, each as the views after it see it. Those decide the layout in which it is written.
std::vector<Value> throughLaterViews(std::span<const Value> values) {
  std::vector<Value> ends(values.begin(), values.end());
  for (Value& end : ends) {
    while (end.soleUser() != nullptr && isView(end.soleUser()->op()))
      end = end.soleUser()->result();
  }
  return ends;
}

// Cuts wherever more than `depth` operations, not counting views, lie between a value and a root.
ValueTest beyond(std::span<const Value> roots, int depth) {
  auto within = std::make_shared<std::set<const Operation*>>();
  std::vector<Value> frontier(roots.begin(), roots.end());
  for (int level = 0; level <= depth; ++level) {
    std::vector<Value> next;
    for (const Value value : frontier) {
      const Operation* producer = &value.producer();
      while (isView(producer->op()) && !within->contains(producer)) {
        within->insert(producer);
        producer = &producer->operand(0).producer();
      }
      if (level == depth || within->contains(producer)) continue;
      within->insert(producer);
      next.insert(next.end(), producer->operands().begin(), producer->operands().end());
    }
    frontier = std::move(next);
  }
  return [within](Value value) { return !within->contains(&value.producer()); };
}

// ONNX has a node for a layer norm only if it has a weight, and needs seven for one without.
Graph withWeightedNorms(const Graph& original) {
  Graph graph = original.clone();
  for (const Operation* operation : graph.operations()) {
    const auto* norm = operation->as<ops::Norm>();
    const Value y = operation->result();
    if (norm == nullptr || !norm->centered || !norm->epilogue.empty() || !y.extent(-1).isConstant())
      continue;
    ops::Norm weighted = *norm;
    Formula& formula = weighted.epilogue;
    const int normalised = formula.operand(0, y.element());
    const int scale = formula.operand(1, y.element());
    formula.call(Function::Mul, std::array{normalised, scale});
    const std::vector<double> ones(*y.extent(-1).constant(), 1);
    const Value weight = constant(graph, Tensor::ofReals(y.element(), {std::ssize(ones)}, ones));
    graph.setCurrentSources(operation->sources());
    graph.replaceAllUses(y, graph.add(weighted, {operation->operand(0), weight}));
  }
  graph.eraseUnused();
  return graph;
}

struct Saved {
  ModelSource model;
  size_t nodes;
};

Saved exported(const Graph& graph, const onnx::ExportOptions& options) {
  std::ostringstream bytes;
  onnx::exportModel(withWeightedNorms(graph), bytes, options);
  const ModelSource model = ModelSource::ofBytes(bytes.view());
  return {model, onnx::Pieces(model.path()).nodes().size()};
}

// Standard operators run anywhere, so they are given up only to keep a case small.
Saved saveAsOnnx(const Graph& graph) {
  constexpr size_t kSmall = 5;
  Saved standard = exported(graph, {.standardOnly = true});
  if (standard.nodes <= kSmall) return standard;
  Saved fused = exported(graph, {.standardOnly = false});
  return fused.nodes < standard.nodes ? fused : standard;
}

Saved saveAsText(const Graph& graph) {
  const std::vector<Operation*> operations = graph.operations();
  const auto isNode = [](const Operation* operation) { return !operation->operands().empty(); };
  return {ModelSource::ofBytes(toText(graph)),
          static_cast<size_t>(std::count_if(operations.begin(), operations.end(), isNode))};
}

}  // namespace

Finding findingAt(Fault fault, std::span<const Value> results, Values& values) {
  Finding finding = {std::move(fault)};
  const std::vector<Value> ends = throughLaterViews(results);
  // A fault may need its neighbours, symbolic sizes, or the formula exactly as it was fused.
  for (const bool unfuses : {true, false}) {
    for (const int depth : {1, 2, 4, 8, 16}) {
      for (const bool fixesSizes : {true, false}) {
        try {
          finding.surroundings->push_back(
              extract(ends, values, {beyond(ends, depth), fixesSizes, unfuses}));
        } catch (const Error&) {
          continue;  // No input of this part has one of its symbols.
        }
      }
    }
  }
  return finding;
}

void writeReproducer(Finding& finding, const std::shared_ptr<const Backend>& backend,
                     const VerifyOptions& options) {
  Fault& fault = finding.fault;
  VerifyOptions again = options;
  again.reproducer.clear();
  again.load.import = {};
  again.load.explain = {};
  for (const auto save : {saveAsOnnx, saveAsText}) {
    const auto nodesIfFailing = [&](const Example& example) -> std::optional<size_t> {
      try {
        const Saved saved = save(example.graph);
        const std::optional<Fault> found =
            verifyModel(saved.model, example.inputs, backend, again).fault;
        if (found && found->kind == fault.kind && found->name == fault.name) return saved.nodes;
        return std::nullopt;
      } catch (const Error&) {
        return std::nullopt;
      }
    };
    for (Example& example : *finding.surroundings) {
      if (!nodesIfFailing(example)) continue;
      const Example smallest = shrink(std::move(example), nodesIfFailing);
      const Saved saved = save(smallest.graph);
      writeGolden(saved.model, smallest.inputs, options.reproducer,
                  {.precision = options.precision});
      fault.reproducer = options.reproducer;
      fault.reproducerNodes = saved.nodes;
      return;
    }
  }
  fail("the fault doesn't show in a part of the model");
}

}  // namespace mir::checking
