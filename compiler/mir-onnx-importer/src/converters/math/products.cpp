#include "converters/math/products.h"

#include <algorithm>
#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/math/activations.h"

namespace mir::onnx {
namespace {

// Gemm's factors are floats even where its operands are integers, or too narrow to hold them.
bool holdsExactly(ElementType type, double factor) {
  const Scalar held = castScalar(Scalar::ofReal(factor), ElementType::F64, type);
  if (std::isnan(factor)) return isFloat(type);
  return castScalar(held, type, ElementType::F64).real() == factor;
}

ElementType typeForFactors(ElementType type, std::initializer_list<double> factors) {
  const auto isHeld = [&](double factor) { return holdsExactly(type, factor); };
  if (std::all_of(factors.begin(), factors.end(), isHeld)) return type;
  return isFloat(type) ? ElementType::F32 : ElementType::F64;
}

// alpha * a @ b. A narrow float's product is scaled before it is rounded, or it could overflow.
Value scaledProduct(Value a, Value b, double alpha) {
  if (alpha == 1 || accumulatorOf(a.element()) == a.element())
    return scaled(fullyConnected(a, b), alpha);
  return a.graph().add(ops::FullyConnected{.scale = alpha}, {a, b});
}

Value scaledMatMul(Value a, Value b, double alpha) {
  if (a.rank() == 0 || b.rank() == 0) fail("an operand is a scalar, but must have rank 1 or more");
  Value y = scaledProduct(withRank(a, 2), b.rank() == 1 ? unsqueeze(b, 1) : b, alpha);
  if (a.rank() == 1) y = squeeze(y, y.rank() - 2);
  return b.rank() == 1 ? squeeze(y, y.rank() - 1) : y;
}

// Y = alpha * A'B' + beta * C, where C broadcasts one way to the product.
Value lowerGemm(const Node& node) {
  Value a = node.version() < 29 ? inputOfRank(node, 0, 2) : node.input(0);
  if (node.flag("transA") && a.rank() > 1) a = transposeMatrices(a);
  const Value b = transpose(inputOfRank(node, 1, 2), node.flag("transB") ? Axes{1, 0} : Axes{});
  const Value c = node.optionalInput(2);
  const double alpha = node.number("alpha", 1);
  // As in BLAS, C is unread if beta is 0: its NaNs don't spread.
  const double beta = c ? node.number("beta", 1) : 0;
  if (c && c.element() != a.element())
    fail("C has type {}, but A has {}", c.type().toString(), a.type().toString());

  const ElementType wide = isFloat(a.element()) ? typeForFactors(a.element(), {beta})
                                                : typeForFactors(a.element(), {alpha, beta});
  const Value product =
      isFloat(a.element()) ? scaledMatMul(a, b, alpha) : scaled(cast(matMul(a, b), wide), alpha);
  if (beta == 0) return cast(product, a.element());
  return cast(
      cast(product, wide) + scaled(cast(requireBroadcastable(c, product.shape()), wide), beta),
      a.element());
}

Value lowerGemmWithBroadcastFlag(const Node& node) {
  const Value y = lowerGemm(node);
  if (!node.flag("broadcast") && node.has(2)) {
    const Value c = inputOfRank(node, 2, 2);
    for (const int64_t axis : {0, 1}) {
      node.graph().require({c.extent(axis), Requirement::Relation::Equal, y.extent(axis),
                            "without broadcast=1, C must have the product's shape"});
    }
  }
  return y;
}

// transBatch turns [M, batch..., K] into [batch..., M, K], and then trans swaps the last two axes.
Value fusedOperand(const Node& node, size_t index, const std::string& letter) {
  Value x = node.input(index);
  if (node.flag("transBatch" + letter)) {
    if (x.rank() < 3 || node.input(0).rank() != node.input(1).rank()) {
      fail("transBatch{} needs operands of equal rank, 3 or more, not {} and {}", letter,
           node.input(0).type().toString(), node.input(1).type().toString());
    }
    x = moveAxis(x, 0, x.rank() - 2);
  }
  return node.flag("trans" + letter) && x.rank() > 1 ? transposeMatrices(x) : x;
}

Value lowerFusedMatMul(const Node& node) {
  const Value a = fusedOperand(node, 0, "A");
  const Value b = fusedOperand(node, 1, "B");
  if (!isFloat(a.element())) fail("a float type is expected, not {}", a.type().toString());
  return scaledMatMul(a, b, node.number("alpha", 1));
}

Value withActivation(const Node& node, Value y) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.hasAttribute(name)) parameters.push_back(node.number(name));
  }
  if (!node.hasAttribute("activation")) return y;
  return namedActivation(node.text("activation"), y, parameters);
}

Value lowerGroupedMatMul(const Node& node) {
  const Value groups = inputOfRank(node, 2, 2);
  const Value chosen = gather(inputOfRank(node, 1, 3), {groups}, 0);
  const Value rows = unsqueeze(unsqueeze(inputOfRank(node, 0, 2), 1), 1);
  const Value y =
      squeeze(fullyConnected(rows, node.flag("transB") ? transposeMatrices(chosen) : chosen), 2);
  return node.has(3) ? y + gather(inputOfRank(node, 3, 2), {groups}, 0) : y;
}

}  // namespace

Value matMul(Value a, Value b) { return scaledMatMul(a, b, 1); }

std::vector<Converter> productConverters() {
  return {
      {"Gemm", 1, lowerGemmWithBroadcastFlag},
      {"Gemm", 7, lowerGemm},
      {"MatMul", 1,
       [](const Node& n) { return cast(matMul(n.input(0), n.input(1)), n.input(0).element()); }},
      {"GroupedMatMul", 29, lowerGroupedMatMul},
      {"Det", 11, [](const Node& n) { return n.graph().add(ops::Determinant{}, {n.input(0)}); }},
      microsoft("FusedMatMul", lowerFusedMatMul,
                {"alpha", "transA", "transB", "transBatchA", "transBatchB"}),
      microsoft("TransposeMatMul", lowerFusedMatMul, {"alpha", "transA", "transB"}),
      microsoft("FusedMatMulActivation",
                [](const Node& n) { return withActivation(n, lowerFusedMatMul(n)); },
                {"activation", "activation_alpha", "activation_axis", "activation_beta",
                 "activation_gamma", "alpha", "transA", "transB", "transBatchA", "transBatchB"}),
      microsoft("FusedGemm", [](const Node& n) { return withActivation(n, lowerGemm(n)); },
                {"activation", "activation_alpha", "activation_beta", "activation_gamma", "alpha",
                 "beta", "transA", "transB"}),
  };
}

}  // namespace mir::onnx
