// Recurrent layers. All that doesn't depend on the state is computed for every step at once.

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/control_flow/loops.h"
#include "converters/families.h"
#include "converters/math/activations.h"
#include "converters/quantization/quantization.h"

namespace mir::onnx {
namespace {

// The inputs of all the operators. Only DynamicQuantizeLSTM has the last four.
enum Input : uint8_t {
  kX,
  kWeights,
  kRecurrentWeights,
  kBiases,
  kLengths,
  kInitialHidden,
  kInitialCell,
  kPeepholes,
  kWeightScale,
  kWeightZeroPoint,
  kRecurrentScale,
  kRecurrentZeroPoint
};

// The order of one direction's activations, which ONNX calls f, g and h.
enum ActivationRole : uint8_t { kGateActivation, kCandidateActivation, kOutputActivation };

// Quantised weights are 8-bit integers, and are stored transposed.
enum class WeightForm : uint8_t { Float, Quantized };

// One direction of an RNN, GRU or LSTM, with time as the first axis.
class Direction {
 public:
  Direction(const Node& node, int64_t index, std::vector<std::string> activations, WeightForm form)
      : node_(node),
        index_(index),
        form_(form),
        names_(node.texts("activations", std::vector<std::string>())) {
    const size_t count = activations.size();
    if (names_.empty()) names_ = std::move(activations);
    first_ = names_.size() == count ? 0 : index * count;
    if (first_ + count > names_.size()) fail("each direction needs {} activations", count);
  }

  /// This direction's part of the weights, a bias or the peepholes.
  Value part(size_t input) const { return pick(node_.input(input), 0, index_); }
  Dim size() const {
    return inputOfRank(node_, kRecurrentWeights, 3).extent(isQuantized() ? 1 : 2);
  }
  bool isQuantized() const { return form_ == WeightForm::Quantized; }

  /// Gate `gate` of the last axis, or several in a row.
  Value gates(Value all, int64_t gate, int64_t count = 1) const {
    return slice(all, all.rank() - 1, size() * gate, size() * count);
  }

  /// The attribute `clip` bounds the argument, except that of the output's activation.
  Value activate(ActivationRole role, Value x) const {
    if (role != kOutputActivation && node_.hasAttribute("clip"))
      x = clamp(x, -node_.number("clip"), node_.number("clip"));
    const size_t position = first_ + role;
    return namedActivation(names_[position], x, parametersAt(position));
  }

  const Node& node() const { return node_; }

 private:
  // Each list holds a value for those activations that take one, in order.
  std::vector<double> parametersAt(size_t position) const {
    const std::array lists = {node_.numbers("activation_alpha", std::vector<double>()),
                              node_.numbers("activation_beta", std::vector<double>())};
    std::array<size_t, 2> taken = {};
    std::vector<double> parameters;
    for (size_t i = 0; i <= position; ++i) {
      parameters = activationDefaults(names_[i]);
      for (size_t k = 0; k < std::min(parameters.size(), lists.size()); ++k) {
        if (taken[k] == lists[k].size()) continue;
        parameters[k] = lists[k][taken[k]];
        ++taken[k];
      }
    }
    return parameters;
  }

  const Node& node_;
  int64_t index_;
  WeightForm form_;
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
  WeightForm form = WeightForm::Float;
};

Value timesTransposed(Value x, Value weights) {
  return fullyConnected(x, transposeMatrices(weights));
}

Value timesInputWeights(const Direction& d, Value x) {
  if (!d.isQuantized()) return timesTransposed(x, d.part(kWeights));
  const Quantized weights = {d.part(kWeights), d.part(kWeightScale), d.part(kWeightZeroPoint)};
  return quantizedMatMul(quantizeDynamically(x), weights);
}

Value timesRecurrentWeights(const Direction& d, BodyBuilder& body, Value h) {
  const auto captured = [&](Input input) { return body.capture(d.part(input)); };
  if (!d.isQuantized()) return timesTransposed(h, captured(kRecurrentWeights));
  const Quantized weights = {captured(kRecurrentWeights), captured(kRecurrentScale),
                             captured(kRecurrentZeroPoint)};
  return quantizedMatMul(quantizeDynamically(h), weights);
}

Results rnnCell(const Direction& d, BodyBuilder& body, std::span<const Value> states, Value input) {
  return d.activate(kGateActivation, timesRecurrentWeights(d, body, states[0]) + input);
}

Results gruCell(const Direction& d, BodyBuilder& body, std::span<const Value> states, Value input) {
  enum Gate : uint8_t { kUpdate, kReset, kHidden, kGateCount };
  const Value h = states[0];
  const Value weights = body.capture(d.part(kRecurrentWeights));
  const bool resetsLate = d.node().flag("linear_before_reset");
  const Value recurrent =
      timesTransposed(h, resetsLate ? weights : slice(weights, 0, 0, d.size() * kHidden));
  const auto gate = [&](Gate which) {
    return d.activate(kGateActivation, d.gates(recurrent, which) + d.gates(input, which));
  };
  Value hidden;
  if (resetsLate) {
    hidden = d.gates(recurrent, kHidden);
    // The recurrent biases follow those of the input.
    if (d.node().has(kBiases))
      hidden = hidden + body.capture(d.gates(d.part(kBiases), kGateCount + kHidden));
  } else {
    hidden = timesTransposed(gate(kReset) * h, slice(weights, 0, d.size() * kHidden, d.size()));
  }
  const Value hiddenInput = d.gates(input, kHidden);
  if (resetsLate) hidden = gate(kReset) * hidden;
  const Value candidate = d.activate(kCandidateActivation, hidden + hiddenInput);
  const Value update = gate(kUpdate);
  return (scalarLike(h, 1) - update) * candidate + update * h;
}

Results lstmCell(const Direction& d, BodyBuilder& body, std::span<const Value> states,
                 Value input) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCell };
  const Value h = states[0];
  const Value previousCell = states[1];
  const Value all = timesRecurrentWeights(d, body, h) + input;
  const auto gate = [&](Gate which, Value cell) {
    if (!d.node().has(kPeepholes)) return d.activate(kGateActivation, d.gates(all, which));
    const Value peephole = body.capture(d.gates(d.part(kPeepholes), which)) * cell;
    return d.activate(kGateActivation, d.gates(all, which) + peephole);
  };
  const Value inputGate = gate(kInput, previousCell);
  const Value forgetGate = d.node().flag("input_forget") ? scalarLike(inputGate, 1) - inputGate
                                                         : gate(kForget, previousCell);
  const Value candidate = d.activate(kCandidateActivation, d.gates(all, kCell));
  const Value cell = forgetGate * previousCell + inputGate * candidate;
  return {gate(kOutput, cell) * d.activate(kOutputActivation, cell), cell};
}

Value project(const Direction& d, Value x) {
  const Value projected = timesInputWeights(d, x);
  if (!d.node().has(kBiases)) return projected;
  const Value biases = reshape(d.part(kBiases), {2, projected.extent(2)});
  Value recurrent = pick(biases, 0, 1);
  // That GRU's last recurrent bias lies under the reset gate.
  if (d.node().flag("linear_before_reset"))
    recurrent = padWithConstant(d.gates(recurrent, 0, 2), 0, 0, d.size(), scalarLike(x, 0));
  return projected + (pick(biases, 0, 0) + recurrent);
}

// Returns the hidden state of every step, and then the last states.
Results runDirection(const Node& node, const Layer& layer, int64_t index, bool isBackward) {
  const Direction d(node, index, layer.activations, layer.form);
  const auto timeFirst = [&](size_t input) {
    return moveAxis(inputOfRank(node, input, 3), node.flag("layout") ? 1 : 0, 0);
  };
  const Value x = timeFirst(kX);
  const Shape shape = {x.extent(1), d.size()};
  std::vector<Value> states;
  for (size_t input = kInitialHidden; input < kInitialHidden + layer.states; ++input) {
    states.push_back(node.has(input) ? reshape(pick(timeFirst(input), 0, index), shape)
                                     : filled(node.graph(), x.element(), shape, 0));
  }
  std::vector<Value> scanned = {project(d, x)};
  if (node.has(kLengths)) {
    const Value lengths = reshape(cast(node.input(kLengths), ElementType::I64), {x.extent(1), 1});
    scanned.push_back(less(positionsAlong(node.graph(), x.shape(), 0), lengths));
    // As in onnxruntime, a row with no steps ends in zeros, not in its initial states.
    for (size_t i = 0; i < states.size(); ++i) {
      if (node.has(kInitialHidden + i))
        states[i] = select(less(scalarLike(lengths, 0), lengths), states[i], scalarLike(x, 0));
    }
  }
  if (isBackward) {
    for (Value& whole : scanned) whole = reversed(whole, 0);
  }

  const auto step = [&](BodyBuilder& body, std::span<const Value> current,
                        std::span<const Value> slices) {
    Results next = layer.cell(d, body, current, slices[0]);
    next.push_back(next[0]);
    if (!node.has(kLengths)) return next;
    // Past the end of a row, its states stand still and its output is zero.
    const Value isWithinRow = slices[1];
    for (size_t i = 0; i < current.size(); ++i) next[i] = select(isWithinRow, next[i], current[i]);
    next.back() = select(isWithinRow, next.back(), scalarLike(next.back(), 0));
    return next;
  };
  Results results = buildScan(node, states, scanned, step);
  const Value everyStep = results.back();
  results.pop_back();
  results.insert(results.begin(), isBackward ? reversed(everyStep, 0) : everyStep);
  return results;
}

Results lowerLayer(const Node& node, const Layer& layer) {
  const std::string direction =
      choiceOf(node, "direction", {"forward", "reverse", "bidirectional"});
  std::vector<Results> passes = {runDirection(node, layer, 0, direction == "reverse")};
  if (direction == "bidirectional")
    passes.push_back(runDirection(node, layer, 1, /*isBackward=*/true));
  requireEqual(node, inputOfRank(node, kWeights, 3).extent(0), std::ssize(passes),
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

Results lowerRnn(const Node& node) {
  return lowerLayer(node, {.activations = {"Tanh"}, .states = 1, .cell = rnnCell});
}

Results lowerGru(const Node& node) {
  return lowerLayer(node, {.activations = {"Sigmoid", "Tanh"}, .states = 1, .cell = gruCell});
}

Results lowerLstm(const Node& node, WeightForm form) {
  const std::vector<std::string> activations = {"Sigmoid", "Tanh", "Tanh"};
  return lowerLayer(node,
                    {.activations = activations, .states = 2, .cell = lstmCell, .form = form});
}

}  // namespace

std::vector<Converter> recurrentConverters() {
  return {
      {"RNN", 1, lowerRnn},
      {"GRU", 1, lowerGru},
      {"LSTM", 1, [](const Node& n) { return lowerLstm(n, WeightForm::Float); }},
      microsoft("DynamicQuantizeLSTM",
                [](const Node& n) { return lowerLstm(n, WeightForm::Quantized); },
                {"activation_alpha", "activation_beta", "activations", "clip", "direction",
                 "hidden_size", "input_forget", "layout"}),
  };
}

}  // namespace mir::onnx
