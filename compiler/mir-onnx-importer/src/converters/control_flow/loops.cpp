
#include "converters/control_flow/loops.h"

#include <algorithm>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/control_flow/containers.h"
#include "converters/control_flow/hoisting.h"
#include "mir/ops/traits.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"
#include "shape_inference/item_shapes.h"

namespace mir::onnx {
namespace {

Results resultsOf(Value first) {
  Results results;
  for (size_t i = 0; i < first.producer().resultCount(); ++i)
    results.push_back(first.producer().result(i));
  return results;
}

void append(std::vector<Value>& list, const std::vector<Value>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

bool isAlwaysTrue(Value condition) {
  const std::optional<Tensor> known = tryEvaluate(condition);
  return known && known->toIntegers() == Extents{1};
}

// The trip, and the states that rise by a constant on each.
std::vector<Value> countersAmong(Value trip, std::span<const Value> states,
                                 std::span<const Value> next) {
  std::vector<Value> counters = {trip};
  for (size_t i = 0; i < states.size(); ++i) {
    const Operation& step = next[i].producer();
    if (step.is(Function::Add) && step.operand(0) == states[i] &&
        step.operand(1).definedBy<ops::Constant>() != nullptr)
      counters.push_back(states[i]);
  }
  return counters;
}

// One attempt at a loop's body, supposing that the states have these shapes on every trip.
class LoopBody {
 public:
  LoopBody(const Node& node, std::span<const Value> states, std::span<const ItemShapes> shapes,
           const LoopStep& step)
      : node_(node), body_(bodyFor(node)), isUnwrapped_(states.size()) {
    const Value trip = body_.addTrip();
    std::vector<Value> inputs;
    for (size_t i = 0; i < states.size(); ++i) {
      Type type = states[i].type();
      if (type.container == Container::None) type.shape = shapeFrom(node, shapes[i], ownSymbols_);
      inputs.push_back(withItemShapes(node, body_.addState(type, states[i]), shapes[i]));
    }
    outputs_ = step(body_, trip, inputs);
    if (outputs_.size() <= states.size()) fail("the body has too few outputs for its states");
    outputs_[0] = reshape(outputs_[0], {});
    // A state may start as an optional, and be present from then on.
    for (size_t i = 0; i < states.size(); ++i) {
      isUnwrapped_[i] = isOptional(states[i].type()) && !isOptional(outputs_[i + 1].type());
      if (isUnwrapped_[i]) outputs_[i + 1] = asOptional(node, outputs_[i + 1]);
    }
    for (size_t i = 0; i < states.size(); ++i)
      isInvariant_.push_back(outputs_[i + 1] == inputs[i] &&
                             states[i].type().container == Container::None);
    hoistProducts(body_, countersAmong(trip, inputs, results()));
    for (const Value definer : body_.graph().definers()) {
      const std::span<const Dim> defined = definitionsOf(definer.producer().op());
      ownSymbols_.insert(ownSymbols_.end(), defined.begin(), defined.end());
    }
    for (const Value result : std::span(outputs_).subspan(1))
      resultShapes_.push_back(seenFromOutside(result));
    finished_ = body_.finish(outputs_);
  }

  const Body& graph() const { return finished_; }
  const std::vector<Value>& captured() const { return body_.captured(); }
  std::span<const Value> results() const { return std::span(outputs_).subspan(1); }
  const ItemShapes& shapesOf(size_t result) const { return resultShapes_[result]; }
  bool isUnwrapped(size_t state) const { return isUnwrapped_[state]; }

  /// For each state, whether the body hands it on as it came.
  const std::vector<bool>& areInvariant() const { return isInvariant_; }

  bool suitsScan() const {
    const auto isArray = [](Value value) { return value.type().container == Container::None; };
    const std::vector<Operation*> all = finished_->operations();
    return ownSymbols_.empty() && isAlwaysTrue(outputs_[0]) &&
           std::all_of(all.begin(), all.end(), [&](const Operation* operation) {
             return !isDynamic(operation->op()) && isArray(operation->result());
           });
  }

 private:
  ItemShapes seenFromOutside(Value result) const {
    ItemShapes shapes = itemShapesOf(node_, result);
    for (std::optional<Dim>& extent : shapes.extents) {
      std::set<std::string> symbols;
      if (extent) extent->collectSymbols(symbols);
      const auto isUsed = [&](const Dim& own) {
        return symbols.contains(std::string(*own.symbolName()));
      };
      if (std::any_of(ownSymbols_.begin(), ownSymbols_.end(), isUsed)) extent.reset();
    }
    return shapes;
  }

  const Node& node_;
  BodyBuilder body_;
  std::vector<bool> isUnwrapped_;
  std::vector<bool> isInvariant_;
  Shape ownSymbols_;
  Results outputs_;
  std::vector<ItemShapes> resultShapes_;
  Body finished_;
};

Results addLoop(const Node& node, const LoopBody& body, std::span<const ItemShapes> shapes,
                std::vector<Value> operands) {
  ops::Loop op = {.body = body.graph(), .states = std::ssize(shapes)};
  std::optional<Dim> trips;
  for (size_t i = 0; i < body.results().size(); ++i) {
    Type type = body.results()[i].type();
    const bool isState = i < shapes.size();
    if (type.container == Container::None)
      type.shape = shapeFrom(node, isState ? shapes[i] : body.shapesOf(i), op.defines);
    if (!isState) {
      // The stacked results all have the number of trips as their first extent.
      if (!trips) {
        trips = freshExtent(node);
        op.defines.push_back(*trips);
      }
      type.shape.insert(type.shape.begin(), *trips);
    }
    op.results.push_back(std::move(type));
  }
  append(operands, body.captured());
  Graph& graph = operands[0].graph();
  Results results = resultsOf(graph.add(std::move(op), std::move(operands)));
  for (size_t i = 0; i < shapes.size(); ++i) {
    withItemShapes(node, results[i], shapes[i]);
    if (body.isUnwrapped(i)) results[i] = itemOf(node, results[i], dimValue(graph, 0));
  }
  return results;
}

// A loop that always makes all its trips. `trips` holds their numbers.
Results scanOverTrips(const Node& node, Value trips, const std::vector<Value>& states,
                      const LoopStep& step) {
  const auto withoutCondition = [&](BodyBuilder& body, std::span<const Value> current,
                                    std::span<const Value> slices) {
    Results outputs = step(body, slices[0], current);
    hoistProducts(body, countersAmong(slices[0], current, std::span(outputs).subspan(1)));
    outputs.erase(outputs.begin());
    return outputs;
  };
  return buildScan(node, states, {trips}, withoutCondition);
}

// Exporters pass weights round as states. Captured instead, they are packed once and never copied.
Results buildWithoutInvariants(const Node& node, Value mostTrips, Value condition,
                               const std::vector<Value>& states,
                               const std::vector<bool>& areInvariant, const LoopStep& step) {
  // Puts what `invariantOf` gives for each such state back in its place.
  const auto restored = [&](std::span<const Value> others, const auto& invariantOf) {
    Results all(std::vector(others.begin(), others.end()));
    for (int64_t i = 0; i < std::ssize(states); ++i) {
      if (areInvariant[i]) all.insert(all.begin() + i, invariantOf(states[i]));
    }
    return all;
  };
  const auto shorterStep = [&](BodyBuilder& body, Value trip, std::span<const Value> current) {
    Results outputs =
        step(body, trip, restored(current, [&](Value state) { return body.capture(state); }));
    for (int64_t i = std::ssize(states); i-- > 0;) {
      if (areInvariant[i]) outputs.erase(outputs.begin() + i + 1);
    }
    return outputs;
  };
  std::vector<Value> changing;
  for (size_t i = 0; i < states.size(); ++i) {
    if (!areInvariant[i]) changing.push_back(states[i]);
  }
  const Results results = buildWholeLoop(node, mostTrips, condition, changing, shorterStep);
  return restored(results, std::identity());
}

}  // namespace

Results buildScan(const Node& node, const std::vector<Value>& states,
                  const std::vector<Value>& scanned, const ScanStep& step) {
  BodyBuilder body = bodyFor(node);
  std::vector<Value> inputs;
  for (const Value state : states) inputs.push_back(body.addInput(state.type()));
  for (const Value whole : scanned) {
    const Shape sliceShape(whole.shape().begin() + 1, whole.shape().end());
    inputs.push_back(body.addInput({whole.element(), sliceShape}));
  }
  Results outputs =
      step(body, std::span(inputs).first(states.size()), std::span(inputs).subspan(states.size()));
  for (size_t i = 0; i < states.size(); ++i) outputs[i] = reshape(outputs[i], states[i].shape());
  std::vector<Value> operands = states;
  append(operands, scanned);
  append(operands, body.captured());
  const ops::Scan op = {
      .body = body.finish(outputs), .states = std::ssize(states), .scanned = std::ssize(scanned)};
  return resultsOf(scanned[0].graph().add(op, operands));
}

Results buildWholeLoop(const Node& node, Value mostTrips, Value condition,
                       std::vector<Value> states, const LoopStep& step) {
  std::vector<ItemShapes> shapes;
  for (const Value state : states) shapes.push_back(itemShapesOf(node, state));
  // Each attempt forgets the extents that turned out to change, so this ends.
  while (true) {
    const LoopBody body(node, states, shapes, step);
    const std::vector<ItemShapes> supposed = shapes;
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = shapes[i].joined(body.shapesOf(i));
    if (shapes != supposed) continue;
    const std::vector<bool>& areInvariant = body.areInvariant();
    const int64_t invariants = std::count(areInvariant.begin(), areInvariant.end(), true);
    // A loop needs some result.
    if (invariants > 0 && invariants < std::ssize(body.results()))
      return buildWithoutInvariants(node, mostTrips, condition, states, areInvariant, step);

    const std::optional<Dim> trips = knownElements(mostTrips).at(0);
    // Exporters write "no limit" as the largest integer.
    constexpr double kMostScanned = 1 << 24;
    const bool hasKnownTrips = trips && trips->estimate() <= kMostScanned;
    if (hasKnownTrips && isAlwaysTrue(condition) && body.suitsScan())
      return scanOverTrips(node, iota(mostTrips.graph(), max(*trips, 0)), states, step);
    states.insert(states.begin(), {mostTrips, condition});
    return addLoop(node, body, shapes, std::move(states));
  }
}

}  // namespace mir::onnx
