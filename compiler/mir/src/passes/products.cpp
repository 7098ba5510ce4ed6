// Scales and views that fold into a FullyConnected.

#include <cfloat>
#include <cmath>

#include "mir/ir/axes.h"
#include "mir/support/format.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

// Any other scale could turn a finite result into an infinity or a zero, or the reverse.
bool isFoldable(double scale, ElementType type) {
  const bool isWide = accumulatorOf(type) == ElementType::F64;
  return std::abs(scale) >= (isWide ? DBL_MIN : FLT_MIN) &&
         std::abs(scale) <= (isWide ? DBL_MAX : FLT_MAX);
}

std::string whyScaleCannotFold(double factor, double existing, ElementType type) {
  for (const double scale : {factor, factor * existing}) {
    if (isFoldable(scale, type)) continue;
    const bool isCombined = scale != factor && !std::isnan(factor);
    return fmt::format("the {}scale {} is not a finite, nonzero, normal {}",
                       isCombined ? "combined " : "", scale, nameOf(accumulatorOf(type)));
  }
  return "";
}

bool isIntegerScaling(const Operation& operation) {
  return (operation.is(Function::Mul) || operation.is(Function::Div)) &&
         isInteger(operation.result().element()) &&
         (scalarValue(operation.operand(0)) || scalarValue(operation.operand(1)));
}

// The permutation that does `first` and then `second`, either of which may be empty.
Axes composed(const Axes& first, const Axes& second) {
  Axes both = first.empty() ? second : permuted(first, second);
  return isIdentity(both) ? Axes() : both;
}

// Those of a product's operands that follow its two matrices.
std::span<Value> epilogueOperands(std::vector<Value>& operands) {
  return std::span(operands).subspan(2);
}

// FullyConnected(a, b) * s  ->  FullyConnected(a, b, scale * s)
Rewrite foldScaleAfterProduct(Operation& root) {
  if (isIntegerScaling(root) && root.operand(0).definedBy<ops::FullyConnected>() != nullptr) {
    return declined("a scale can't be folded into integer arithmetic");
  }
  const std::optional<Scaling> scaling = matchScaling(root);
  if (!scaling || scaling->source.definedBy<ops::FullyConnected>() == nullptr) return noMatch();
  const Value product = scaling->source;
  ops::FullyConnected op = *product.definedBy<ops::FullyConnected>();
  if (!op.epilogue.empty()) return noMatch();
  if (std::string why = otherUseOf(product, root); !why.empty()) return declined(why);
  if (std::string why = whyScaleCannotFold(scaling->factor, op.scale, product.element());
      !why.empty())
    return declined(why);
  op.scale *= scaling->factor;
  return replaced(
      root, withRank(root.graph().add(op, product.producer().operands()), root.result().rank()));
}

// FullyConnected(Transpose(a), b)  ->  FullyConnected(a, b, perm_a), and likewise for b.
Rewrite foldTransposeBeforeProduct(Operation& root) {
  if (root.as<ops::FullyConnected>() == nullptr) return noMatch();
  ops::FullyConnected op = *root.as<ops::FullyConnected>();
  std::vector<Value> operands = root.operands();
  for (const size_t i : {0, 1}) {
    const auto* transpose = operands[i].definedBy<ops::Transpose>();
    if (transpose == nullptr) continue;
    Axes& perm = i == 0 ? op.permA : op.permB;
    perm = composed(transpose->perm, perm);
    operands[i] = operands[i].producer().operand(0);
  }
  if (operands == root.operands()) return noMatch();
  const Value folded = root.graph().add(op, operands);
  for (const size_t i : {0, 1}) {
    if (operands[i] != root.operand(i))
      folded.producer().addSources(root.operand(i).producer().sources());
  }
  folded.producer().addSources(root.sources());
  return replaced(root, folded);
}

// FullyConnected(views(a * s), b)  ->  FullyConnected(views(a), b, scale * s), and likewise for b.
// Each product that reads a * s folds it by itself, and the Mul goes when its last reader does.
Rewrite foldScaleBeforeProduct(Operation& root) {
  if (root.as<ops::FullyConnected>() == nullptr) return noMatch();
  ops::FullyConnected op = *root.as<ops::FullyConnected>();
  std::string reason;
  for (const size_t i : {0, 1}) {
    constexpr size_t kLongestChain = 8;
    std::vector<const Operation*> views;
    Value value = root.operand(i);
    while (isView(value.producer().op()) && views.size() < kLongestChain) {
      views.push_back(&value.producer());
      value = value.producer().operand(0);
    }
    if (isIntegerScaling(value.producer()))
      reason = "a scale can't be folded into integer arithmetic";
    const std::optional<Scaling> scaling = matchScaling(value.producer());
    if (!scaling) continue;
    if (std::string why = whyScaleCannotFold(scaling->factor, op.scale, value.element());
        !why.empty()) {
      reason = fmt::format("in {}, {}", nameInModel(value), why);
      continue;
    }
    std::vector<Value> operands = root.operands();
    operands[i] = withRank(scaling->source, value.rank());
    for (auto view = views.rbegin(); view != views.rend(); ++view)
      operands[i] = withOperand(**view, 0, operands[i]);
    op.scale *= scaling->factor;
    const Value folded = root.graph().add(op, operands);
    folded.producer().addSources(value.producer().sources());
    folded.producer().addSources(root.sources());
    return replaced(root, folded);
  }
  return declined(reason);
}

// Transpose(FullyConnected(a, b))  ->  FullyConnected(a, b, perm_result)
Rewrite foldTransposeAfterProduct(Operation& root) {
  const auto* swap = root.as<ops::Transpose>();
  if (swap == nullptr || root.operand(0).definedBy<ops::FullyConnected>() == nullptr)
    return noMatch();
  const Value product = root.operand(0);
  if (std::string why = otherUseOf(product, root); !why.empty()) return declined(why);
  ops::FullyConnected op = *product.definedBy<ops::FullyConnected>();
  op.permResult = composed(op.permResult, swap->perm);
  std::vector<Value> operands = product.producer().operands();
  for (Value& extra : epilogueOperands(operands))
    extra = transpose(withRank(extra, product.rank()), swap->perm);
  return replaced(root, root.graph().add(op, operands));
}

// Reshape(FullyConnected(rows, matrix))  ->  FullyConnected(Reshape(rows), matrix), if the Reshape
// only regroups the rows. A layer exported as Reshape, Gemm, Reshape then meets its activation.
Rewrite hoistReshapeAboveProduct(Operation& root) {
  if (root.as<ops::Reshape>() == nullptr || root.result().rank() < 2) return noMatch();
  const Value product = root.operand(0);
  const auto* op = product.definedBy<ops::FullyConnected>();
  if (op == nullptr || !op->permA.empty() || !op->permResult.empty() || !product.hasOneUse())
    return noMatch();
  std::vector<Value> operands = product.producer().operands();
  if (operands[1].rank() != 2 || root.result().extent(-1) != product.extent(-1)) return noMatch();
  Shape rows = root.result().shape();
  rows.pop_back();
  if (mir::product(rows) != mir::product(std::span(product.shape()).first(product.rank() - 1)))
    return noMatch();
  for (Value& extra : epilogueOperands(operands)) {
    const Dim size = mir::product(extra.shape());
    if (extra.rank() > 0 && size != extra.extent(-1)) return noMatch();
    if (extra.rank() > 1) extra = reshape(extra, {size});
  }
  rows.push_back(operands[0].extent(-1));
  operands[0] = reshape(operands[0], rows);
  return replaced(root, root.graph().add(*op, operands));
}

// For each axis before a squeeze, the axis that it becomes, unless it is dropped.
using KeptAxes = std::vector<std::optional<size_t>>;

// Matches if `to` is `from` without some axes of extent 1.
std::optional<KeptAxes> matchSqueeze(const Shape& from, const Shape& to) {
  if (from.size() <= to.size()) return std::nullopt;
  KeptAxes kept(from.size());
  size_t next = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (next < to.size() && to[next] == from[axis]) {
      kept[axis] = next;
      ++next;
    } else if (from[axis] != 1) {
      return std::nullopt;
    }
  }
  if (next != to.size()) return std::nullopt;
  return kept;
}

// f(Reshape(FullyConnected), ...)  ->  Reshape(f(FullyConnected, Reshape(...))), if the Reshape
// only drops axes of extent 1, as it does after a product with a vector.
Rewrite sinkSqueezeBelowElementwise(Operation& root) {
  // delay-dequantize moves a Reshape the other way.
  if (root.as<ops::Apply>() == nullptr || root.is(Function::Dequantize)) return noMatch();
  const Shape& shape = root.result().shape();
  for (const Value squeezed : root.operands()) {
    if (squeezed.definedBy<ops::Reshape>() == nullptr || squeezed.soleUser() != &root ||
        squeezed.shape() != shape)
      continue;
    const Value product = squeezed.producer().operand(0);
    if (product.definedBy<ops::FullyConnected>() == nullptr || !product.hasOneUse()) continue;
    const std::optional<KeptAxes> kept = matchSqueeze(product.shape(), shape);
    if (!kept) continue;

    std::vector<Value> operands;
    for (const Value operand : root.operands()) {
      const Shape padded = withRank(operand, squeezed.rank()).shape();
      Shape widened;
      for (const std::optional<size_t>& axis : *kept) widened.push_back(axis ? padded[*axis] : 1);
      operands.push_back(operand == squeezed ? product : reshape(operand, widened));
    }
    return replaced(root, reshape(root.graph().add(root.op(), operands), shape));
  }
  return noMatch();
}

}  // namespace

std::vector<Rule> productRules() {
  return {
      {"fold-scale-after-product", priority::kFoldIntoProduct, foldScaleAfterProduct},
      {"fold-transpose-before-product", priority::kFoldIntoProduct, foldTransposeBeforeProduct},
      {"fold-scale-before-product", priority::kFoldIntoProduct, foldScaleBeforeProduct},
      {"fold-transpose-after-product", priority::kFoldIntoProduct, foldTransposeAfterProduct},
      {"hoist-reshape-above-product", priority::kFoldIntoProduct, hoistReshapeAboveProduct},
      {"sink-squeeze-below-elementwise", priority::kFoldIntoProduct, sinkSqueezeBelowElementwise},
  };
}

}  // namespace mir
