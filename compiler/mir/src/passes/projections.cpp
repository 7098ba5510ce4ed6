// What makes attention's queries, keys and values: their linear layers and rotary embedding.

#include <algorithm>

#include "mir/ops/traits.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

// The x of rotate_half(x) = Concat(Neg(x[..., half:]), x[..., :half]).
Value inputOfRotateHalf(Value value) {
  const auto* concat = value.definedBy<ops::Concat>();
  if (concat == nullptr || concat->axis != value.rank() - 1 ||
      value.producer().operands().size() != 2)
    return {};
  const Value upper = argumentOf(value.producer().operand(0), Function::Neg);
  const Value lower = value.producer().operand(1);
  const Dim& half = lower.extent(-1);
  const auto isHalf = [&](Value part, const Dim& start) {
    const auto* slice = part.definedBy<ops::Slice>();
    return slice != nullptr && slice->axis == concat->axis && slice->step == 1 &&
           slice->start == start && slice->extent == half;
  };
  if (!upper || !isHalf(upper, half) || !isHalf(lower, 0)) return {};
  const Value x = lower.producer().operand(0);
  return upper.producer().operand(0) == x && x.shape() == value.shape() ? x : Value();
}

struct Rotary {
  Value x;
  Value cos;
  Value sin;
};

// x * cos + rotate_half(x) * sin, in any order.
std::optional<Rotary> matchRotary(const Operation& sum) {
  if (!sum.is(Function::Add) || !isFloat(sum.result().element())) return std::nullopt;
  for (const size_t i : {0, 1}) {
    const auto rotated = matchCommuted(sum.operand(i), Function::Mul, inputOfRotateHalf);
    const Value x = rotated.found;
    if (!x) continue;
    const Value sin = rotated.other;
    const Value cos =
        otherOperand(sum.operand(1 - i), Function::Mul, [&](Value factor) { return factor == x; });
    if (!cos || sin.rank() == 0 || cos.rank() == 0) continue;
    if (sin.extent(-1) == x.extent(-1) && cos.extent(-1) == x.extent(-1))
      return Rotary{.x = x, .cos = cos, .sin = sin};
  }
  return std::nullopt;
}

// [..., 2 * half]  ->  [..., 2, half]
Value inHalves(Value whole) {
  Shape shape = whole.shape();
  shape.back() = floorDiv(shape.back(), 2);
  shape.insert(shape.end() - 1, 2);
  return reshape(whole, shape);
}

// x * cos + rotate_half(x) * sin  ->  one region over [..., 2, half], where exchanging the halves
// is a view.
Rewrite recogniseRotary(Operation& root) {
  const std::optional<Rotary> rotary = matchRotary(root);
  if (!rotary) return noMatch();
  const auto [x, cos, sin] = *rotary;
  const Value halves = inHalves(x);
  const Value signs =
      constant(root.graph(), Tensor::ofReals(x.element(), {2, 1}, std::array{-1.0, 1.0}));
  const Value exchanged = slice(halves, x.rank() - 1, /*start=*/1, /*extent=*/2, /*step=*/-1);
  const Value sum = halves * inHalves(cos) + exchanged * signs * inHalves(sin);
  return replaced(root, reshape(sum, root.result().shape()));
}

// Whether its only reader is a Reshape that adds an axis, and that feeds another operation.
bool isSplitIntoHeads(Value value) {
  const Operation* reader = value.soleUser();
  if (reader == nullptr || reader->as<ops::Reshape>() == nullptr) return false;
  const Value heads = reader->result();
  return heads.rank() > value.rank() && !heads.uses().empty() && heads.uses()[0].user != nullptr;
}

// The weights, scales and zero points of a PackedProduct.
constexpr size_t kPackedParts = 3;

// A linear layer with constant weights whose result is only ever split into heads.
struct Projection {
  const Operation* product;
  Value bias;  // May be null.
};

bool isLinearLayer(const Operation& operation) {
  const auto isConstant = [](Value x) { return x.definedBy<ops::Constant>() != nullptr; };
  if (operation.as<ops::PackedProduct>() != nullptr) {
    const auto weights = std::span(operation.operands()).subspan(1, kPackedParts);
    return std::all_of(weights.begin(), weights.end(), isConstant);
  }
  const auto* op = operation.as<ops::FullyConnected>();
  return op != nullptr && op->permA.empty() && op->permResult.empty() &&
         isFloat(operation.operand(0).element()) && operation.operand(1).rank() == 2 &&
         isConstant(operation.operand(1));
}

std::optional<Projection> matchProjection(const Operation& operation, Value input) {
  if (!isLinearLayer(operation) || operation.operand(0) != input) return std::nullopt;
  const Value result = operation.result();
  if (!isSplitIntoHeads(result)) return std::nullopt;
  const Formula& epilogue = *epilogueOf(operation.op());
  if (epilogue.empty()) return Projection{&operation, {}};
  const std::optional<PeeledCall> sum = peel(epilogue, Function::Add);
  if (!sum || !sum->rest.empty()) return std::nullopt;
  const Value bias = operation.operand(firstExtraOperand(operation.op()) + sum->operand - 1);
  if (bias.definedBy<ops::Constant>() == nullptr || bias.rank() == 0 ||
      bias.extent(-1) != result.extent(-1) || product(bias.shape()) != result.extent(-1))
    return std::nullopt;
  return Projection{&operation, bias};
}

// The op of a linear layer, without what is its own: its bias and the layout of its weights.
Op plainProductOf(const Operation& layer) {
  if (const auto* packed = layer.as<ops::PackedProduct>()) {
    ops::PackedProduct plain = *packed;
    plain.epilogue = {};
    return plain;
  }
  return ops::FullyConnected{.scale = layer.as<ops::FullyConnected>()->scale};
}

bool canShareProduct(const Operation& a, const Operation& b) {
  if (!sameOp(plainProductOf(a), plainProductOf(b))) return false;
  // The zero points may be integers or floats.
  return a.as<ops::PackedProduct>() == nullptr ||
         a.operand(kPackedParts).element() == b.operand(kPackedParts).element();
}

// The product of x and all the layers' weights, side by side.
Value mergedProduct(Value x, std::span<const Projection> layers) {
  const Op op = plainProductOf(*layers[0].product);
  const auto* packed = std::get_if<ops::PackedProduct>(&op);
  std::vector<Value> operands = {x};
  for (size_t part = 1; part <= (packed != nullptr ? kPackedParts : 1); ++part) {
    std::vector<Value> weights;
    for (const auto& [product, bias] : layers) {
      const auto* plain = product->as<ops::FullyConnected>();
      weights.push_back(
          transpose(product->operand(part), plain != nullptr ? plain->permB : Axes()));
    }
    operands.push_back(concat(weights, packed != nullptr ? 0 : 1));
  }
  return x.graph().add(op, operands);
}

// A bias that changes nothing: adding -0 keeps even the sign of a zero.
Value neutralBias(Graph& graph, ElementType element, int64_t size) {
  return constant(graph, Tensor::ofReals(element, {size}, std::vector(size, -0.0)));
}

// x @ Wq + bq, x @ Wk + bk, x @ Wv + bv  ->  slices of x @ [Wq Wk Wv] + [bq bk bv]
Rewrite mergeProjections(Operation& root) {
  if (root.operands().empty() || !matchProjection(root, root.operand(0))) return noMatch();
  const Value x = root.operand(0);
  std::vector<Projection> siblings;
  for (const Use& use : x.uses()) {
    if (use.user == nullptr || use.index != 0) continue;
    const std::optional<Projection> sibling = matchProjection(*use.user, x);
    if (sibling && canShareProduct(root, *use.user)) siblings.push_back(*sibling);
  }
  if (siblings.size() < 2) return noMatch();
  std::sort(siblings.begin(), siblings.end(), [](const Projection& a, const Projection& b) {
    return a.product->id() < b.product->id();
  });

  std::vector<Value> biases;
  bool hasBias = false;
  for (const auto& [product, bias] : siblings) {
    const int64_t size = *product->result().extent(-1).constant();
    if (bias) {
      biases.push_back(reshape(bias, {size}));
      hasBias = true;
    } else {
      biases.push_back(neutralBias(root.graph(), x.element(), size));
    }
  }
  Value merged = mergedProduct(x, siblings);
  if (hasBias) merged = merged + concat(biases, 0);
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
