// Products and Attention, as Gemm, FusedMatMul or MatMul.

#include <algorithm>
#include <cmath>

#include "export/formula_writer.h"
#include "export/operations/operations.h"
#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/ir/packed_blocks.h"
#include "mir/support/format.h"
#include "mir/support/spill.h"

namespace mir::onnx::exporting {
namespace {

Axes withLastTwoSwapped(Axes perm) {
  std::swap(perm.back(), perm[perm.size() - 2]);
  return perm;
}

struct Factor {
  Value value;
  Axes perm;

  Factor(Value operand, const Axes& permutation)
      : value(operand),
        perm(permutation.empty() ? identityPermutation(operand.rank()) : permutation) {}
  Factor transposed() const { return {value, withLastTwoSwapped(perm)}; }
};

// As the attribute `alpha` or `beta`, which is a float. BLAS reads no operand whose factor is 0,
// and so would lose its NaNs.
bool fitsAttribute(double factor, ElementType type) {
  const auto narrowed = static_cast<float>(factor);
  return std::isnormal(narrowed) && (type != ElementType::F64 || narrowed == factor);
}

struct ScaledTerm {
  float factor;
  int scaled;  // The register that it multiplies.
};

// Whether the register is another one times a literal that fits an attribute.
std::optional<ScaledTerm> matchScaledTerm(const FormulaWriter& formula, int index,
                                          ElementType type) {
  const Instruction& call = formula.instruction(index);
  if (call.kind != Instruction::Kind::Call || call.function != Function::Mul) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Instruction& factor = formula.instruction(call.arguments()[side]);
    if (factor.kind == Instruction::Kind::Literal && fitsAttribute(factor.literal.real(), type))
      return ScaledTerm{static_cast<float>(factor.literal.real()), call.arguments()[1 - side]};
  }
  return std::nullopt;
}

Name gemm(Emitter& out, const Factor& a, const Factor& b, double scale, FormulaWriter& epilogue) {
  const ElementType type = a.value.element();
  std::vector<Name> inputs = {out[a.value], out[b.value]};
  Attributes attributes = {
      {"alpha", static_cast<float>(scale)}, {"transA", a.perm[0]}, {"transB", b.perm[0]}};
  if (const auto add = epilogue.next(Function::Add)) {
    int addend = add->other;
    // onnxruntime 1.24 ignores beta when the inner extent is 0.
    const std::optional<ScaledTerm> term = matchScaledTerm(epilogue, addend, type);
    if (term && provablyAtMost(1, a.value.extent(a.perm[1]))) {
      attributes.push_back({"beta", term->factor});
      addend = term->scaled;
    }
    inputs.push_back(epilogue.get(addend));
    epilogue.absorb(*add);
  }
  if (!out.mayUseContrib() || type != ElementType::F32) return out.node("Gemm", inputs, attributes);
  for (const Function activation : {Function::Relu, Function::Tanh, Function::Sigmoid}) {
    const auto call = epilogue.next(activation);
    if (!call) continue;
    epilogue.absorb(*call);
    attributes.push_back({"activation", std::string(nameOf(activation))});
    return out.node("com.microsoft.FusedGemm", inputs, attributes);
  }
  return out.node("Gemm", inputs, attributes);
}

// Puts the factor's permutation into FusedMatMul's flags, or else into a Transpose.
Name fusedOperand(Emitter& out, const Factor& factor, const std::string& side, bool ranksAgree,
                  Attributes& flags) {
  const Axes plain = identityPermutation(factor.value.rank());
  Axes batchFirst = plain;
  std::rotate(batchFirst.begin(), batchFirst.begin() + 1, batchFirst.end() - 1);
  for (const Axes& base : {plain, batchFirst}) {
    const bool isSwapped = factor.perm == withLastTwoSwapped(base);
    if (factor.perm != base && !isSwapped) continue;
    const bool movesBatch = base != plain;
    if (movesBatch && !ranksAgree) continue;
    if (isSwapped) flags.push_back({"trans" + side, 1});
    if (movesBatch) flags.push_back({"transBatch" + side, 1});
    return out[factor.value];
  }
  return out.transpose(out[factor.value], factor.perm);
}

Name product(Emitter& out, const Factor& a, const Factor& b, double scale) {
  const ElementType type = a.value.element();
  if (out.mayUseContrib() && type == ElementType::F32 && fitsAttribute(scale, type)) {
    Attributes flags;
    if (scale != 1) flags.push_back({"alpha", static_cast<float>(scale)});
    const bool ranksAgree = a.value.rank() == b.value.rank();
    const std::vector<Name> inputs = {fusedOperand(out, a, "A", ranksAgree, flags),
                                      fusedOperand(out, b, "B", ranksAgree, flags)};
    return out.node(flags.empty() ? "MatMul" : "com.microsoft.FusedMatMul", inputs, flags);
  }
  const Name left = out.transpose(out[a.value], a.perm);
  const Name right = out.transpose(out[b.value], b.perm);
  if (scale == 1) return out.node(bytesOf(type) == 1 ? "MatMulInteger" : "MatMul", {left, right});
  // The unscaled product may be beyond a narrow type's range.
  const ElementType wide = isFloat(type) && bytesOf(type) < 4 ? ElementType::F32 : type;
  const Name raw = out.node("MatMul", {out.cast(left, type, wide), out.cast(right, type, wide)});
  return out.cast(out.node("Mul", {raw, out.number(scale, wide)}), wide, type);
}

}  // namespace

Name emit(Emitter& out, const ops::FullyConnected& op, const Operation& operation) {
  Factor a(operation.operand(0), op.permA);
  Factor b(operation.operand(1), op.permB);
  Axes permResult = op.permResult;
  const int64_t rank = operation.result().rank();
  const bool hasFlags = rank == 2 || out.mayUseContrib();
  if (hasFlags && permResult == withLastTwoSwapped(identityPermutation(rank))) {
    // (AB)' = B'A'
    std::swap(a, b);
    a = a.transposed();
    b = b.transposed();
    permResult.clear();
  }
  FormulaWriter epilogue(out, op.epilogue, operation, /*firstExtra=*/2);
  const ElementType type = a.value.element();
  const Name raw = rank == 2 && isFloat(type) && fitsAttribute(op.scale, type)
                       ? gemm(out, a, b, op.scale, epilogue)
                       : out.transpose(product(out, a, b, op.scale), permResult);
  return epilogue.finish(raw, operation.result().shape());
}

// The opset that we write has no weights in blocks.
Name emit(Emitter& out, const ops::PackedProduct& op, const Operation& operation) {
  std::optional<Tensor> weights = expandedWeightsOf(operation);
  if (!weights) fail("packed weights can be exported only if they are constants");
  const Name matrix = out.transpose(out.constant(spilled(std::move(*weights))), {1, 0});
  const Name raw = out.node("MatMul", {out[operation.operand(0)], matrix});
  FormulaWriter epilogue(out, op.epilogue, operation, /*firstExtra=*/4);
  return epilogue.finish(raw, operation.result().shape());
}

Name emit(Emitter& out, const ops::Attention& op, const Operation& operation) {
  const Value queries = operation.operand(0);
  const Value keys = operation.operand(1);
  Shape shape = operation.result().shape();
  shape.back() = keys.extent(-2);
  const Name raw = product(out, {queries, {}}, Factor(keys, {}).transposed(), op.scale);
  const Name scores = FormulaWriter(out, op.scores, operation, /*firstExtra=*/3).finish(raw, shape);
  const ElementType type = op.scores.empty() ? queries.element() : op.scores.resultType();
  Name weights = out.node("Softmax", {scores}, {{"axis", -1}});
  if (op.zeroNaN)
    weights = out.node("Where", {out.node("IsNaN", {weights}), out.number(0, type), weights});
  const Value values = operation.operand(2);
  return out.node("MatMul", {out.cast(weights, type, values.element()), out[values]});
}

}  // namespace mir::onnx::exporting
