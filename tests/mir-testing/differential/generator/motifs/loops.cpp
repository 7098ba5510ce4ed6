// Motifs with a Loop or a Scan.

#include <utility>

#include "generator/motifs/bodies.h"

namespace mir::test {
namespace {

using enum ElementType;

constexpr int64_t kMostTrips = 4;
constexpr int64_t kMostAppended = 2;

// What ends a loop before its most trips, if anything does.
enum class Exit : uint8_t { Never, ByTrip, ByFlags, ByCounter };

// What a loop carries beside x.
enum class SecondState : uint8_t { None, Swapped, Sequence };

// The states are x, a float that counts the trips, and perhaps a second.
class LoopMotif {
 public:
  LoopMotif(Generator& g, Value x) : g_(g), x_(x) {
    exit_ = g.pick({Exit::Never, Exit::Never, Exit::ByTrip, Exit::ByFlags, Exit::ByCounter});
    if (x.rank() > 0 && g.oneIn(2)) changingAxis_ = g.axisOf(x);
    if (g.oneIn(2)) second_ = g.pick({SecondState::Swapped, SecondState::Sequence});
    stacks_ = g.oneIn(2);
  }

  Value add() {
    std::vector<Value> operands = {mostTrips(), startCondition(), x_, scalar(g_.graph(), F32, 0)};
    if (second_ != SecondState::None) operands.push_back(initialSecond());
    const int64_t states = std::ssize(operands) - 2;
    const Closure closure = g_.body([&] { return buildBody(); });

    ops::Loop op = {.body = closure.body, .states = states};
    op.results = {stateType(&op.defines), {F32, {}}};
    if (second_ != SecondState::None) op.results.push_back(secondType(&op.defines));
    if (stacks_) {
      Type stacked = closure.outputType(1 + states);
      stacked.shape.insert(stacked.shape.begin(), op.defines.emplace_back(g_.define(kMostTrips)));
      op.results.push_back(stacked);
    }
    const Operation& added = addWithCaptures(g_, op, operands, {closure});

    std::vector<Value> results = {added.result(0)};
    if (second_ == SecondState::Swapped) results.push_back(added.result(2));
    if (second_ == SecondState::Sequence) results.push_back(joined(added.result(2)));
    if (stacks_) results.push_back(added.result(states));
    return pickResult(g_, results);
  }

 private:
  Value mostTrips() {
    const bool endsItself = exit_ == Exit::ByTrip || exit_ == Exit::ByCounter;
    if (endsItself && g_.oneIn(2)) return dimValue(g_.graph(), INT64_MAX);
    if (g_.oneIn(2)) return exactCount(g_, kMostTrips, x_);
    return dimValue(g_.graph(), g_.pick<int64_t>({INT64_MIN, 0, 1, 2, 2, 3, 3, kMostTrips}));
  }

  Value startCondition() {
    return g_.oneIn(6) ? exactCondition(g_, x_) : scalar(g_.graph(), Bool, 1);
  }

  // The sequence starts with an item, since an empty one can't be joined.
  Value initialSecond() {
    if (second_ == SecondState::Swapped) return g_.operand(x_.shape(), x_.element());
    return g_.graph().add(ops::Pack{secondType()}, {x_});
  }

  Dim longestState() const {
    return x_.extent(changingAxis_.value_or(0)) + kMostTrips * kMostAppended;
  }

  // Each call defines a new symbol if the state changes its extent, and adds it to `defines`.
  Type stateType(Shape* defines = nullptr) {
    if (!changingAxis_) return x_.type();
    const Dim extent = g_.define(longestState());
    if (defines != nullptr) defines->push_back(extent);
    return {x_.element(), withExtent(x_.shape(), *changingAxis_, extent)};
  }

  Type secondType(Shape* defines = nullptr) {
    if (second_ == SecondState::Swapped) return stateType(defines);
    return {x_.element(), {}, Container::Sequence};
  }

  std::vector<Value> buildBody() {
    Scope& scope = g_.scope();
    const Value trip = scope.addTrip();
    const Value state = scope.addParameter(stateType());
    const Value counter = scope.addParameter({F32, {}}) + 1;
    const Value second = second_ != SecondState::None ? scope.addParameter(secondType()) : Value();

    if (g_.oneIn(3)) scope.pool.push_back(scope.capture(x_));
    const Value y = workOn(g_, g_.oneIn(3) ? state + cast(trip, state.element()) : state);
    const Value next = resized(fitted(y, state));
    std::vector<Value> outputs = {goesOn(trip, counter), next, counter};
    if (second_ == SecondState::Swapped) outputs.push_back(std::exchange(outputs[1], second));
    if (second_ == SecondState::Sequence) outputs.push_back(inserted(second, next));
    if (stacks_) outputs.push_back(sliceToStack(g_.oneIn(2) ? y : g_.pick(scope.pool)));
    return outputs;
  }

  Value goesOn(Value trip, Value counter) {
    if (exit_ == Exit::ByTrip) return less(trip, exactCount(g_, kMostTrips - 1, trip));
    if (exit_ == Exit::ByFlags) return gather(g_.exactOperand({kMostTrips}, Bool), {trip}, 0);
    // The limit lies halfway between two counts, far out of rounding's reach.
    if (exit_ == Exit::ByCounter)
      return less(counter, scalarLike(counter, static_cast<double>(g_.below(kMostTrips)) + 0.5));
    return scalar(g_.graph(), Bool, 1);
  }

  // The state grows, shrinks or is filtered.
  Value resized(Value state) {
    if (!changingAxis_) return state;
    const int64_t axis = *changingAxis_;
    const Dim& whole = state.extent(axis);
    if (g_.oneIn(5)) return gather(state, {selectedPositions(g_, state, axis)}, axis);
    if (g_.oneIn(4)) return slice(state, axis, min(whole, 1), whole - min(whole, 1));
    const Shape shape = withExtent(state.shape(), axis, 1 + g_.below(kMostAppended));
    const Value piece = g_.operand(shape, state.element());
    return concat(g_.oneIn(4) ? std::vector{piece, state} : std::vector{state, piece}, axis);
  }

  Value inserted(Value sequence, Value item) {
    const Value position =
        g_.oneIn(3) ? dimValue(g_.graph(), 0) : g_.graph().add(ops::Length{}, {sequence});
    return g_.graph().add(ops::Splice{}, {sequence, position, item});
  }

  // A stacked result must have one shape in every trip, so an axis that may change is summed.
  Value sliceToStack(Value y) {
    Axes changing;
    for (int64_t axis = 0; axis < y.rank(); ++axis) {
      if (!g_.symbols().fromDataIn(y.extent(axis)).empty()) changing.push_back(axis);
    }
    return reduce(ops::Reduction::Sum, y, changing);
  }

  Value joined(Value sequence) {
    constexpr int64_t kMostItems = kMostTrips + 1;
    ops::Join op = {
        .axis = changingAxis_.value_or(0), .stacks = !changingAxis_, .shape = x_.shape()};
    if (op.stacks) op.shape.insert(op.shape.begin(), 1);
    op.defines = {g_.define(op.stacks ? kMostItems : longestState() * kMostItems)};
    op.shape[op.axis] = op.defines[0];
    return g_.graph().add(op, {sequence});
  }

  Generator& g_;
  Value x_;
  Exit exit_ = Exit::Never;
  std::optional<int64_t> changingAxis_;
  SecondState second_ = SecondState::None;
  bool stacks_ = false;
};

}  // namespace

Value loop(Generator& g, Value x) { return LoopMotif(g, x).add(); }

// Scan's type rule refuses a body with an operation that runs on the host.
Value scan(Generator& g, Value x) {
  need(x.rank() > 0 && g.symbols().largest(x.extent(0)) <= 2 * kMostTrips);
  const Type row = {x.element(), {x.shape().begin() + 1, x.shape().end()}};
  const Value initial = g.operand(row.shape, row.element);
  const Closure closure = g.body([&] {
    const Value state = g.scope().addParameter(row);
    const Value current = g.scope().addParameter(row);
    g.scope().pool = {state, current};
    const Value y = workOn(g, g.oneIn(4) ? current : state + current);
    return std::vector{fitted(y, state), g.oneIn(4) ? state : y};
  });
  const ops::Scan op = {.body = closure.body, .states = 1};
  const Operation& added = addWithCaptures(g, op, {initial, x}, {closure});
  return pickResult(g, {added.result(0), added.result(1)});
}

}  // namespace mir::test
