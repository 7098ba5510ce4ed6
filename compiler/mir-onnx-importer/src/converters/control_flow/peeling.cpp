// A loop whose trips can't share one body, as when a state changes its rank. Its first trips are
// lowered in place of the node, one at a time, until the rest can be a loop or none is left.

#include "converters/common/builders.h"
#include "converters/control_flow/loops.h"
#include "mir/interpreter.h"
#include "mir/onnx/importer.h"
#include "mir/passes/extent_folding.h"
#include "reading/model_file.h"
#include "shape_inference/guards.h"
#include "shape_inference/item_shapes.h"

namespace mir::onnx {
namespace {

// Ranks that haven't settled by then change on every trip.
constexpr int64_t kMostPeeledBeforeLoop = 2;
// Example inputs may show that a longer loop needn't be unrolled.
constexpr int64_t kMostPeeledWithoutExamples = 16;

Value folded(Value value) {
  const Value extents = foldExtents(value.producer(), evaluateOp);
  return extents ? extents : value;
}

class LoopPeeler {
 public:
  LoopPeeler(const Node& node, Value mostTrips, Value condition, std::vector<Value> states,
             const LoopStep& step)
      : node_(node),
        mostTrips_(mostTrips),
        condition_(condition),
        states_(std::move(states)),
        step_(step) {}

  Results build() {
    while (true) {
      if (peeled_ <= kMostPeeledBeforeLoop) {
        if (const std::optional<Results> results = tryLoopOverRest()) return *results;
      }
      if (!makesAnotherTrip()) return resultsOfPeeledTrips();
      if (peeled_ == kMostPeeledWithoutExamples && !hasExamples(node_))
        throw InputsNeeded(obstacle_, {});
      peelTrip();
    }
  }

 private:
  std::optional<Results> tryLoopOverRest() {
    try {
      return peeled_ == 0 ? buildWholeLoop(node_, mostTrips_, condition_, states_, step_)
                          : loopOverRest();
    } catch (const MalformedModel&) {
      throw;
    } catch (const Error& error) {
      obstacle_ = error.what();
      return std::nullopt;
    }
  }

  Results loopOverRest() const {
    const auto laterStep = [&](BodyBuilder& body, Value trip, std::span<const Value> states) {
      return step_(body, trip + dimValue(body.graph(), peeled_), states);
    };
    const Value tripsLeft = folded(folded(mostTrips_) - dimValue(node_.graph(), peeled_));
    Results results = buildWholeLoop(node_, tripsLeft, condition_, states_, laterStep);
    for (size_t i = 0; i < slices_.size(); ++i) {
      Value& stacked = results[states_.size() + i];
      const Value earlier = stack(slices_[i], 0);
      stacked = concat({earlier, withSlicesLike(earlier, stacked)}, 0);
    }
    return results;
  }

  // A loop that makes no trip may give any shape to its slices.
  Value withSlicesLike(Value earlier, Value later) const {
    constexpr const char* kRule = "a scan output must keep its shape";
    if (later.rank() != earlier.rank()) fail("{}", kRule);
    Shape shape = earlier.shape();
    shape[0] = later.extent(0);
    for (int64_t axis = 1; axis < later.rank(); ++axis) {
      node_.graph().require({shape[0] * later.extent(axis), Requirement::Relation::Equal,
                             shape[0] * shape[axis], kRule});
    }
    return reshape(later, shape);
  }

  bool makesAnotherTrip() const {
    const auto holds = [&](Value value) { return knownOrAssumed(node_, value).at(0).integer(); };
    try {
      const Value isWithinCount = less(dimValue(node_.graph(), peeled_), folded(mostTrips_));
      return holds(isWithinCount) != 0 && holds(condition_) != 0;
    } catch (const InputsNeeded& needed) {
      throw InputsNeeded(obstacle_, needed.names());
    }
  }

  void peelTrip() {
    BodyBuilder inPlace = bodyInPlaceOf(node_);
    const Results outputs = step_(inPlace, dimValue(node_.graph(), peeled_), states_);
    if (outputs.size() <= states_.size()) fail("the body has too few outputs for its states");
    condition_ = reshape(outputs[0], {});
    const std::span<const Value> results = std::span(outputs).subspan(1);
    std::copy_n(results.begin(), states_.size(), states_.begin());
    slices_.resize(results.size() - states_.size());
    for (size_t i = 0; i < slices_.size(); ++i) slices_[i].push_back(results[states_.size() + i]);
    ++peeled_;
  }

  Results resultsOfPeeledTrips() const {
    Results results(states_);
    for (const std::vector<Value>& slices : slices_) results.push_back(stack(slices, 0));
    if (peeled_ > 0) return results;
    for (const Tensor& stacked : emptyStacks()) results.push_back(constant(node_.graph(), stacked));
    return results;
  }

  // The stacked results of no trip. An extent that is not known is 0.
  std::vector<Tensor> emptyStacks() const {
    std::vector<Tensor> stacks;
    for (const Type& slice : sliceTypes()) {
      Extents shape = {0};
      for (const Dim& extent : slice.shape) shape.push_back(extent.constant().value_or(0));
      stacks.emplace_back(slice.element, shape);
    }
    return stacks;
  }

  // Those of a first trip or, if there can be none, those that the model declares.
  std::vector<Type> sliceTypes() const {
    std::vector<Type> types;
    try {
      BodyBuilder body = bodyFor(node_);
      const Value trip = body.addTrip();
      std::vector<Value> states;
      for (const Value state : states_)
        states.push_back(
            withItemShapes(node_, body.addState(state.type(), state), itemShapesOf(node_, state)));
      const Results outputs = step_(body, trip, states);
      for (size_t i = 1 + states.size(); i < outputs.size(); ++i)
        types.push_back(outputs[i].type());
    } catch (const Error&) {
      for (size_t i = states_.size(); i < node_.outputCount(); ++i) {
        const std::optional<Type> declared = declaredSliceType(node_, i);
        if (!declared) fail("{}", obstacle_);
        types.push_back(*declared);
      }
    }
    return types;
  }

  const Node& node_;
  Value mostTrips_;
  Value condition_;
  std::vector<Value> states_;
  const LoopStep& step_;
  int64_t peeled_ = 0;
  std::vector<std::vector<Value>> slices_;  // For each stacked result, one from each trip.
  std::string obstacle_;                    // Why the trips that are left can't be a loop.
};

}  // namespace

Results buildLoop(const Node& node, Value mostTrips, Value condition, std::vector<Value> states,
                  const LoopStep& step) {
  return LoopPeeler(node, mostTrips, condition, std::move(states), step).build();
}

}  // namespace mir::onnx
