// What makes attention's queries, keys and values: their linear layers and rotary embedding.

#include <algorithm>

#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

// The x of Concat(Neg(x[..., half:]), x[..., :half]).
Value behindHalfRotation(Value value) {
  const auto* concat = value.definedBy<ops::Concat>();
  if (concat == nullptr || concat->axis != value.rank() - 1 ||
      value.producer().operands().size() != 2)
    return {};
  const Value upper = argumentOf(value.producer().operand(0), Function::Neg);
  const Value lower = value.producer().operand(1);
  const Dim& half = lower.extent(-1);
  const auto isHalf = [&](Value part, const Dim& start) {
    const auto* slice = part ? part.definedBy<ops::Slice>() : nullptr;
    return slice != nullptr && slice->axis == concat->axis && slice->step == 1 &&
           slice->start == start && slice->extent == half;
  };
  if (!isHalf(upper, half) || !isHalf(lower, 0)) return {};
  const Value x = lower.producer().operand(0);
  return upper.producer().operand(0) == x && x.shape() == value.shape() ? x : Value();
}

// x * cos + Concat(Neg(x[..., half:]), x[..., :half]) * sin  ->  one region over [..., 2, half],
// where exchanging the halves is a view.
Rewrite recogniseRotary(Operation& root) {
  if (!root.is(Function::Add) || !isFloat(root.result().element())) return noMatch();
  for (const size_t i : {0, 1}) {
    Value x;
    const Value sin = otherOperand(root.operand(i), Function::Mul, [&](Value rotated) {
      return static_cast<bool>(x = behindHalfRotation(rotated));
    });
    const Value cos = sin ? otherOperand(root.operand(1 - i), Function::Mul,
                                         [&](Value same) { return same == x; })
                          : Value();
    if (!cos || sin.rank() == 0 || cos.rank() == 0 || sin.extent(-1) != x.extent(-1) ||
        cos.extent(-1) != x.extent(-1))
      continue;
    const auto inHalves = [](Value whole) {
      Shape shape = whole.shape();
      shape.back() = floorDiv(shape.back(), 2);
      shape.insert(shape.end() - 1, 2);
      return reshape(whole, shape);
    };
    const Value halves = inHalves(x);
    const Value signs =
        constant(root.graph(), Tensor::ofReals(x.element(), {2, 1}, std::array{-1.0, 1.0}));
    const Value exchanged = slice(halves, x.rank() - 1, 1, 2, -1);
    return replaced(root, reshape(halves * inHalves(cos) + exchanged * signs * inHalves(sin),
                                  root.result().shape()));
  }
  return noMatch();
}

// A linear layer with constant weights whose result is only ever split into heads.
struct Projection {
  const Operation* product;
  Value bias;  // May be null.
};

std::optional<Projection> matchProjection(const Operation* operation, Value input) {
  const auto* op = operation != nullptr ? operation->as<ops::FullyConnected>() : nullptr;
  if (op == nullptr || operation->operand(0) != input || !op->permA.empty() ||
      !op->permResult.empty() || !isFloat(input.element()))
    return std::nullopt;
  const Value result = operation->result();
  const Operation* reader = result.soleUser();
  if (operation->operand(1).rank() != 2 ||
      operation->operand(1).definedBy<ops::Constant>() == nullptr || reader == nullptr ||
      reader->as<ops::Reshape>() == nullptr || reader->result().rank() <= result.rank() ||
      reader->result().uses().empty() || reader->result().uses()[0].user == nullptr) {
    return std::nullopt;
  }
  if (op->epilogue.empty()) return Projection{operation, {}};
  const std::optional<PeeledCall> sum = peel(op->epilogue, Function::Add);
  if (!sum || !sum->rest.empty()) return std::nullopt;
  const Value bias = operation->operand(1 + sum->operand);
  if (bias.definedBy<ops::Constant>() == nullptr || bias.rank() == 0 ||
      bias.extent(-1) != result.extent(-1) || product(bias.shape()) != result.extent(-1))
    return std::nullopt;
  return Projection{operation, bias};
}

// x @ Wq + bq, x @ Wk + bk, x @ Wv + bv  ->  slices of x @ [Wq Wk Wv] + [bq bk bv]
Rewrite mergeProjections(Operation& root) {
  if (root.operands().empty() || !matchProjection(&root, root.operand(0))) return noMatch();
  const Value x = root.operand(0);
  const double scale = root.as<ops::FullyConnected>()->scale;
  std::vector<Projection> siblings;
  for (const Use& use : x.uses()) {
    const std::optional<Projection> sibling =
        use.index == 0 ? matchProjection(use.user, x) : std::nullopt;
    if (sibling && use.user->as<ops::FullyConnected>()->scale == scale)
      siblings.push_back(*sibling);
  }
  if (siblings.size() < 2) return noMatch();
  std::sort(siblings.begin(), siblings.end(), [](const Projection& a, const Projection& b) {
    return a.product->id() < b.product->id();
  });

  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const auto& [product, bias] : siblings) {
    weights.push_back(transpose(product->operand(1), product->as<ops::FullyConnected>()->permB));
    const Extents size = {*weights.back().extent(1).constant()};
    // Adding -0 changes nothing, not even the sign of a zero.
    biases.push_back(bias ? reshape(bias, {size[0]})
                          : constant(root.graph(), Tensor::ofReals(x.element(), size,
                                                                   std::vector(size[0], -0.0))));
  }
  Value merged = root.graph().add(ops::FullyConnected{.scale = scale}, {x, concat(weights, 1)});
  if (std::any_of(siblings.begin(), siblings.end(),
                  [](const Projection& p) { return static_cast<bool>(p.bias); }))
    merged = merged + concat(biases, 0);
  Rewrite rewrite;
  Dim start = 0;
  for (const Projection& sibling : siblings) {
    const Value part = sibling.product->result();
    rewrite.replacements.emplace_back(part,
                                      slice(merged, merged.rank() - 1, start, part.extent(-1)));
    start = start + part.extent(-1);
  }
  return rewrite;
}

}  // namespace

std::vector<Rule> projectionRules() {
  return {
      {"recognise-rotary", priority::kRecognise, recogniseRotary},
      {"merge-projections", priority::kFuseLayer, mergeProjections},
  };
}

}  // namespace mir
