// Recurrent layers. All that doesn't depend on the state is computed for every step at once.

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/control_flow/loops.h"
#include "converters/families.h"
#include "converters/math/activations.h"

namespace mir::onnx {
namespace {

// One direction of an RNN, GRU or LSTM, with time as the first axis.
class Direction {
 public:
  Direction(const Node& node, int64_t index, std::vector<std::string> activations)
      : node_(node), index_(index), names_(node.texts("activations", std::vector<std::string>())) {
    const size_t count = activations.size();
    if (names_.empty()) names_ = std::move(activations);
    first_ = names_.size() == count ? 0 : index * count;
    if (first_ + count > names_.size()) fail("each direction needs {} activations", count);
  }

  /// This direction's part of the weights, a bias or the peepholes.
  Value part(size_t input) const { return pick(node_.input(input), 0, index_); }
  Dim size() const { return inputOfRank(node_, 2, 3).extent(2); }

  /// Gate `gate` of the last axis, or several in a row.
  Value gates(Value all, int64_t gate, int64_t count = 1) const {
    return slice(all, all.rank() - 1, size() * gate, size() * count);
  }

  Value activate(size_t which, Value x, bool clips = true) const {
    if (clips && node_.hasAttribute("clip"))
      x = clamp(x, -node_.number("clip"), node_.number("clip"));
    // Each list holds a value for those activations that take one, in order.
    const std::array lists = {node_.numbers("activation_alpha", std::vector<double>()),
                              node_.numbers("activation_beta", std::vector<double>())};
    std::array<size_t, 2> taken = {};
    std::vector<double> parameters;
    for (size_t i = 0; i <= first_ + which; ++i) {
      parameters = activationDefaults(names_[i]);
      for (size_t k = 0; k < std::min(parameters.size(), lists.size()); ++k) {
        if (taken[k] < lists[k].size()) parameters[k] = lists[k][taken[k]++];
      }
    }
    return namedActivation(names_[first_ + which], x, parameters);
  }

  const Node& node() const { return node_; }

 private:
  const Node& node_;
  int64_t index_;
  std::vector<std::string> names_;
  size_t first_;
};

// Gives the next states, the hidden one first, from the current ones and the projected input.
using Cell = Results (*)(const Direction&, BodyBuilder&, std::span<const Value> states,
                         Value input);

struct Layer {
  std::vector<std::string> activations;
  size_t states;
  Cell cell;
};

Value timesTransposed(Value x, Value weights) {
  return fullyConnected(x, transposeMatrices(weights));
}

Results rnnCell(const Direction& d, BodyBuilder& body, std::span<const Value> states, Value input) {
  return d.activate(0, timesTransposed(states[0], body.capture(d.part(2))) + input);
}

// The gates are update, reset and hidden.
Results gruCell(const Direction& d, BodyBuilder& body, std::span<const Value> states, Value input) {
  const Value h = states[0];
  const Value weights = body.capture(d.part(2));
  const bool resetsLate = d.node().flag("linear_before_reset");
  const Value recurrent =
      timesTransposed(h, resetsLate ? weights : slice(weights, 0, 0, d.size() * 2));
  const auto gate = [&](int64_t i) {
    return d.activate(0, d.gates(recurrent, i) + d.gates(input, i));
  };
  Value hidden = resetsLate
                     ? d.gates(recurrent, 2)
                     : timesTransposed(gate(1) * h, slice(weights, 0, d.size() * 2, d.size()));
  if (resetsLate && d.node().has(3)) hidden = hidden + body.capture(d.gates(d.part(3), 5));
  const Value candidate =
      d.activate(1, (resetsLate ? gate(1) * hidden : hidden) + d.gates(input, 2));
  const Value update = gate(0);
  return (scalarLike(h, 1) - update) * candidate + update * h;
}

// The gates are input, output, forget and cell.
Results lstmCell(const Direction& d, BodyBuilder& body, std::span<const Value> states,
                 Value input) {
  const Value all = timesTransposed(states[0], body.capture(d.part(2))) + input;
  const auto gate = [&](int64_t i, Value cell) {
    if (!d.node().has(7)) return d.activate(0, d.gates(all, i));
    return d.activate(0, d.gates(all, i) + body.capture(d.gates(d.part(7), i)) * cell);
  };
  const Value inputGate = gate(0, states[1]);
  const Value forgetGate =
      d.node().flag("input_forget") ? scalarLike(inputGate, 1) - inputGate : gate(2, states[1]);
  const Value cell = forgetGate * states[1] + inputGate * d.activate(1, d.gates(all, 3));
  return {gate(1, cell) * d.activate(2, cell, false), cell};
}

Value project(const Direction& d, Value x) {
  const Value projected = timesTransposed(x, d.part(1));
  if (!d.node().has(3)) return projected;
  const Value biases = reshape(d.part(3), {2, projected.extent(2)});
  Value recurrent = pick(biases, 0, 1);
  // That GRU's last recurrent bias lies under the reset gate.
  if (d.node().flag("linear_before_reset"))
    recurrent = padWithConstant(d.gates(recurrent, 0, 2), 0, 0, d.size(), scalarLike(x, 0));
  return projected + (pick(biases, 0, 0) + recurrent);
}

// Returns the hidden state of every step, and then the last states.
Results runDirection(const Node& node, const Layer& layer, int64_t index, bool isBackward) {
  const Direction d(node, index, layer.activations);
  const auto timeFirst = [&](size_t input) {
    return moveAxis(inputOfRank(node, input, 3), node.flag("layout") ? 1 : 0, 0);
  };
  const Value x = timeFirst(0);
  const Shape shape = {x.extent(1), d.size()};
  std::vector<Value> states;
  for (size_t input = 5; input < 5 + layer.states; ++input) {
    states.push_back(node.has(input) ? reshape(pick(timeFirst(input), 0, index), shape)
                                     : filled(node.graph(), x.element(), shape, 0));
  }
  std::vector<Value> scanned = {project(d, x)};
  if (node.has(4)) {
    const Value lengths = reshape(cast(node.input(4), ElementType::I64), {x.extent(1), 1});
    scanned.push_back(less(positionsAlong(node.graph(), x.shape(), 0), lengths));
    // As in onnxruntime, a row with no steps ends in zeros, not in its initial states.
    for (size_t i = 0; i < states.size(); ++i) {
      if (node.has(5 + i))
        states[i] = select(less(scalarLike(lengths, 0), lengths), states[i], scalarLike(x, 0));
    }
  }
  for (Value& whole : scanned) whole = isBackward ? reversed(whole, 0) : whole;

  const auto step = [&](BodyBuilder& body, std::span<const Value> current,
                        std::span<const Value> slices) {
    Results next = layer.cell(d, body, current, slices[0]);
    next.push_back(next[0]);
    // Past the end of a row, its states stand still and its output is zero.
    for (size_t i = 0; slices.size() > 1 && i < next.size(); ++i)
      next[i] =
          select(slices[1], next[i], i < current.size() ? current[i] : scalarLike(next[i], 0));
    return next;
  };
  Results results = buildScan(node, states, scanned, step);
  results.insert(results.begin(), isBackward ? reversed(results.back(), 0) : results.back());
  results.pop_back();
  return results;
}

Results lowerLayer(const Node& node, const Layer& layer) {
  const size_t direction = choiceOf(node, "direction", {"forward", "reverse", "bidirectional"});
  std::vector<Results> passes = {runDirection(node, layer, 0, direction == 1)};
  if (direction == 2) passes.push_back(runDirection(node, layer, 1, true));
  requireEqual(node, inputOfRank(node, 1, 3).extent(0), std::ssize(passes),
               "each direction needs its own weights");
  Results results;
  for (size_t i = 0; i <= layer.states; ++i) {
    std::vector<Value> parts;
    for (const Results& pass : passes) parts.push_back(pass[i]);
    const Value joined = stack(parts, i == 0 ? 1 : 0);
    results.push_back(node.flag("layout") ? moveAxis(joined, joined.rank() - 2, 0) : joined);
  }
  return results;
}

}  // namespace

std::vector<Converter> recurrentConverters() {
  return {
      {"RNN", 1,
       [](const Node& n) {
         return lowerLayer(n, {{"Tanh"}, 1, rnnCell});
       }},
      {"GRU", 1,
       [](const Node& n) {
         return lowerLayer(n, {{"Sigmoid", "Tanh"}, 1, gruCell});
       }},
      {"LSTM", 1,
       [](const Node& n) {
         return lowerLayer(n, {{"Sigmoid", "Tanh", "Tanh"}, 2, lstmCell});
       }},

  };
}

}  // namespace mir::onnx
