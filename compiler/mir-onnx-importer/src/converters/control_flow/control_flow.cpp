// If, Loop and Scan.

#include <algorithm>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/control_flow/loops.h"
#include "converters/families.h"
#include "mir/onnx/importer.h"
#include "reading/model_file.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/guards.h"
#include "shape_inference/item_shapes.h"

namespace mir::onnx {
namespace {

Value always(Graph& graph) { return scalar(graph, ElementType::Bool, 1); }

bool haveEqualRanks(const Node& node, const Results& yes, const Results& no) {
  return std::equal(yes.begin(), yes.end(), no.begin(), no.end(), [&](Value a, Value b) {
    return a.type().container != Container::None ||
           itemShapesOf(node, a).joined(itemShapesOf(node, b)).hasOneRank;
  });
}

// A branch's own symbols must not survive. A join drops them, unless one container is empty.
ItemShapes shapesOfEither(const ItemShapes& yes, const ItemShapes& no) {
  ItemShapes shapes = yes.joined(no);
  if (!yes.isEmpty && !no.isEmpty) return shapes;
  for (std::optional<Dim>& extent : shapes.extents) {
    if (extent && !extent->isConstant()) extent.reset();
  }
  return shapes;
}

const char* branchName(bool condition) { return condition ? "then_branch" : "else_branch"; }

Results inlineBranch(const Node& node, bool condition) {
  return lowerSubgraph(node, branchName(condition), nullptr, {});
}

// Compiles the model for one value of the condition.
Results inlineTakenBranch(const Node& node) {
  return inlineBranch(node, constantInteger(node, 0) != 0);
}

// A branch that can't be lowered, as when it doesn't suit the shapes, is an error only in a run
// that takes it.
Results inlineOtherBranch(const Node& node, bool failed, const Error& error) {
  // A test of a shape may be there to keep a branch from the shapes that it can't take.
  const bool testsShape = node.input(0).definedBy<ops::Dims>() != nullptr;
  if (testsShape || hasExamples(node) || dynamic_cast<const InputsNeeded*>(&error) != nullptr)
    return inlineTakenBranch(node);
  const int64_t other = failed ? 0 : 1;
  requireValue(
      node, reshape(node.input(0), {}), Tensor::ofIntegers(ElementType::Bool, {}, {&other, 1}),
      fmt::format("its {} is taken, and can't run ({})", branchName(failed), error.what()));
  return inlineBranch(node, !failed);
}

Results lowerIf(const Node& node) {
  const Value condition = reshape(node.input(0), {});
  if (tryEvaluate(condition)) return inlineTakenBranch(node);
  BodyBuilder yesBody = bodyFor(node);
  BodyBuilder noBody = bodyFor(node);
  Results yes;
  Results no;
  bool isLoweringYes = true;
  try {
    yes = lowerSubgraph(node, branchName(true), &yesBody, {});
    isLoweringYes = false;
    no = lowerSubgraph(node, branchName(false), &noBody, {});
  } catch (const MalformedModel&) {
    throw;
  } catch (const Error& error) {
    return inlineOtherBranch(node, isLoweringYes, error);
  }
  if (yes.size() != no.size()) fail("the branches have {} and {} outputs", yes.size(), no.size());
  // Ranks are static.
  if (!haveEqualRanks(node, yes, no)) return inlineTakenBranch(node);

  ops::If op;
  std::vector<ItemShapes> shapes;
  for (size_t i = 0; i < yes.size(); ++i) {
    shapes.push_back(shapesOfEither(itemShapesOf(node, yes[i]), itemShapesOf(node, no[i])));
    Type type = yes[i].type();
    if (type.container == Container::None) type.shape = shapeFrom(node, shapes[i], op.defines);
    op.results.push_back(std::move(type));
  }
  op.yes = yesBody.finish(yes);
  op.no = noBody.finish(no);
  std::vector<Value> operands = {condition};
  for (const BodyBuilder* body : {&yesBody, &noBody})
    operands.insert(operands.end(), body->captured().begin(), body->captured().end());
  const Operation& added = node.graph().add(std::move(op), std::move(operands)).producer();
  Results results;
  for (size_t i = 0; i < shapes.size(); ++i)
    results.push_back(withItemShapes(node, added.result(i), shapes[i]));
  return results;
}

Results lowerLoop(const Node& node) {
  enum Input : uint8_t { kTripCount, kCondition, kFirstState };
  Graph& graph = node.graph();
  std::vector<Value> states;
  for (size_t i = kFirstState; i < node.inputCount(); ++i) states.push_back(node.input(i));
  const auto step = [&](BodyBuilder& body, Value trip, std::span<const Value> current) {
    std::vector<Value> inputs = {trip, always(body.graph())};
    // Some exporters declare these two as vectors of one element, and the body relies on that.
    for (const size_t i : {kTripCount, kCondition}) {
      if (declaresAxes(node, "body", i)) inputs[i] = withRank(inputs[i], 1);
    }
    inputs.insert(inputs.end(), current.begin(), current.end());
    Results outputs = lowerSubgraph(node, "body", &body, inputs, trip);
    // A loop that has a count and no condition ignores the body's.
    if (node.has(kTripCount) && !node.has(kCondition) && !outputs.empty())
      outputs[0] = inputs[kCondition];
    return outputs;
  };
  const Value condition =
      node.has(kCondition) ? reshape(node.input(kCondition), {}) : always(graph);
  const Value mostTrips =
      node.has(kTripCount) ? reshape(node.input(kTripCount), {}) : dimValue(graph, INT64_MAX);
  return buildLoop(node, mostTrips, condition, states, step);
}

// The entry for `index` of one of Scan's lists, whose default is 0.
int64_t scanListEntry(const Node& node, const char* name, size_t index) {
  const std::vector<int64_t> values = node.integers(name, Extents(index + 1));
  if (index >= values.size()) fail("{} is too short", name);
  return values[index];
}

using Lowering = std::function<Results(BodyBuilder&, std::span<const Value>, Value trip)>;

// Runs `lower` on the states and a slice of each of the other inputs.
Results loopOverSlices(const Node& node, const std::vector<Value>& inputs, size_t states,
                       const Lowering& lower) {
  Graph& graph = inputs[0].graph();
  const std::span<const Value> scanned = std::span(inputs).subspan(states);
  for (const Value whole : scanned) {
    if (whole.rank() == 0) fail("a scalar can't be scanned");
    graph.require({whole.extent(0), Requirement::Relation::Equal, scanned[0].extent(0),
                   "the scanned inputs must be equally long"});
  }
  const auto step = [&](BodyBuilder& body, Value trip, std::span<const Value> current) {
    std::vector<Value> inner(current.begin(), current.end());
    for (const Value whole : scanned) inner.push_back(gather(body.capture(whole), {trip}, 0));
    Results outputs = lower(body, inner, trip);
    outputs.insert(outputs.begin(), always(body.graph()));
    return outputs;
  };
  const std::vector<Value> initial(inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(states));
  return buildLoop(node, dimValue(graph, scanned[0].extent(0)), always(graph), initial, step);
}

Results scanBody(const Node& node, std::vector<Value> inputs, const char* directions) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    fail("num_scan_inputs is {}, but there are {} inputs", count, inputs.size());
  const size_t states = inputs.size() - count;
  for (size_t i = 0; states + i < inputs.size(); ++i) {
    Value& x = inputs[states + i];
    x = moveAxis(x, normalisedAxis(scanListEntry(node, "scan_input_axes", i), x.rank()), 0);
    if (scanListEntry(node, directions, i) != 0) x = reversed(x, 0);
  }
  const auto lowerBody = [&](BodyBuilder& body, std::span<const Value> inner, Value trip) {
    return lowerSubgraph(node, "body", &body, inner, trip);
  };
  Results results = loopOverSlices(node, inputs, states, lowerBody);
  for (size_t i = 0; states + i < results.size(); ++i) {
    Value& y = results[states + i];
    if (scanListEntry(node, "scan_output_directions", i) != 0) y = reversed(y, 0);
    y = moveAxis(y, 0, normalisedAxis(scanListEntry(node, "scan_output_axes", i), y.rank()));
  }
  return results;
}

// In opset 8 every input and output has a batch axis in front.
Results lowerBatchedScan(const Node& node) {
  std::vector<Value> inputs = {node.input(1)};
  for (size_t i = 2; i < node.inputCount(); ++i) inputs.push_back(node.input(i));
  const auto scanRow = [&](BodyBuilder& body, std::span<const Value> row, Value /*trip*/) {
    return withinBody(node, body, [&](const Node& inner) {
      return scanBody(inner, {row.begin(), row.end()}, "directions");
    });
  };
  return loopOverSlices(node, inputs, /*states=*/0, scanRow);
}

}  // namespace

std::vector<Converter> controlFlowConverters() {
  return {
      {"If", 1, lowerIf},
      {"Loop", 1, lowerLoop},
      {"Scan", 8, lowerBatchedScan},
      {"Scan", 9, [](const Node& n) { return scanBody(n, n.inputs(), "scan_input_directions"); }},
  };
}

}  // namespace mir::onnx
