// One type rule for each op on plain arrays. A rule validates everything that a kernel relies on,
// because ops also come from files.

#include <algorithm>

#include "ir/control_rules.h"
#include "ir/requirements.h"
#include "mir/ir/axes.h"
#include "mir/ir/op_traits.h"
#include "mir/support/format.h"

namespace mir {
namespace {

using Relation = Requirement::Relation;

// Keeps the products of a window's strides, pads and positions within 64 bits.
constexpr int64_t kLargestStep = INT32_MAX;

bool isWithin(int64_t value, int64_t least) { return value >= least && value <= kLargestStep; }

class TypeRules {
 public:
  TypeRules(std::span<const Type> operands, std::vector<Requirement>& requirements)
      : in_(operands), requirements_(requirements) {}

  Type operator()(const ops::Input& op) {
    takes(0);
    return op.type;
  }

  Type operator()(const ops::Constant& op) {
    takes(0);
    if (op.value.container() != Container::None || op.value.isOnDevice())
      fail("a constant must be an array on the host");
    return op.value.type();
  }

  Type operator()(const ops::Iota& op) {
    takes(0);
    requireExtents({op.extent});
    return {ElementType::I64, {op.extent}};
  }

  Type operator()(const ops::Dims& op) {
    takes(0);
    if (isFloat(op.element)) fail("extents can't have type {}", nameOf(op.element));
    if (elementCount(op.shape) != std::ssize(op.values)) {
      fail("{} values can't fill the shape {}", op.values.size(), listOf(op.shape));
    }
    return {op.element, Shape(op.shape.begin(), op.shape.end())};
  }

  Type operator()(const ops::Entropy& /*op*/) {
    takes(0);
    return {ElementType::U64, {}};
  }

  Type operator()(const ops::Bitcast& op) {
    takes(1);
    if (bitsOf(op.to) != bitsOf(in_[0].element))
      fail("{} and {} differ in width", nameOf(in_[0].element), nameOf(op.to));
    return {op.to, in_[0].shape};
  }

  Type operator()(const ops::Apply& op) {
    return {resultElement(op.function, elementsOf(in_)), broadcastAll(in_)};
  }

  Type operator()(const ops::Cast& op) {
    takes(1);
    return {op.to, in_[0].shape};
  }

  Type operator()(const ops::Elementwise& op) {
    takesAtLeast(1);
    if (op.formula.empty()) fail("the formula is empty");
    checkOperands(op.formula, elementsOf(in_));
    return {op.formula.resultType(), broadcastAll(in_)};
  }

  Type operator()(const ops::Reshape& op) {
    takes(1);
    requireExtents(op.shape);
    require(product(in_[0].shape), Relation::Equal, product(op.shape), [&] {
      return fmt::format("reshaping {} to {} must keep the number of elements",
                         toString(in_[0].shape), toString(op.shape));
    });
    return {in_[0].element, op.shape};
  }

  Type operator()(const ops::Transpose& op) {
    takes(1);
    checkPermutation(op.perm, in_[0].rank());
    return {in_[0].element, permuted(in_[0].shape, op.perm)};
  }

  Type operator()(const ops::Broadcast& op) {
    takes(1);
    requireExtents(op.shape);
    requireBroadcast(in_[0].shape, op.shape);
    return {in_[0].element, op.shape};
  }

  Type operator()(const ops::Slice& op) {
    takes(1);
    checkAxis(op.axis, in_[0]);
    if (op.step == 0 || op.step == INT64_MIN) fail("a slice's step can't be {}", op.step);
    requireExtents({op.extent});
    // An empty slice may start anywhere.
    const Dim last = op.start + (op.extent - 1) * op.step;
    const Dim& lowest = op.step > 0 ? op.start : last;
    const Dim overshoot = (op.step > 0 ? last : op.start) + 1 - in_[0].shape[op.axis];
    const auto what = [&] { return fmt::format("the slice must lie within axis {}", op.axis); };
    require(min(-lowest, op.extent), Relation::AtMost, 0, what);
    require(min(overshoot, op.extent), Relation::AtMost, 0, what);
    Type result = in_[0];
    result.shape[op.axis] = op.extent;
    return result;
  }

  Type operator()(const ops::Concat& op) {
    takesAtLeast(1);
    checkAxis(op.axis, in_[0]);
    Type result = in_[0];
    for (const Type& part : in_.subspan(1)) {
      const auto what = [&] {
        return fmt::format("{} and {} must agree except on axis {}", in_[0].toString(),
                           part.toString(), op.axis);
      };
      if (part.element != result.element || part.rank() != result.rank()) throw Error(what());
      for (int64_t axis = 0; axis < result.rank(); ++axis) {
        Dim& extent = result.shape[axis];
        extent =
            axis == op.axis ? extent + part.shape[axis] : unify(extent, part.shape[axis], what);
      }
    }
    return result;
  }

  Type operator()(const ops::Gather& op) {
    takesAtLeast(2);
    return {in_[0].element, gatheredShape(op.axis, in_.subspan(1))};
  }

  Type operator()(const ops::Scatter& op) {
    takesAtLeast(3);
    checkSameElement(in_[0], in_[1]);
    if (op.kind == ops::Reduction::Mean) fail("a scatter can't take the mean");
    const Shape shape = gatheredShape(op.axis, in_.subspan(2));
    const auto what = [&] {
      return fmt::format("the updates {} must have the shape {}", in_[1].toString(),
                         toString(shape));
    };
    if (shape.size() != in_[1].shape.size()) throw Error(what());
    for (size_t axis = 0; axis < shape.size(); ++axis) unify(in_[1].shape[axis], shape[axis], what);
    return in_[0];
  }

  Type operator()(const ops::Cumulative& op) {
    takes(1);
    checkNumeric(in_[0]);
    checkAxis(op.axis, in_[0]);
    if (op.kind == ops::Reduction::Mean) fail("there is no cumulative mean");
    return in_[0];
  }

  Type operator()(const ops::TopK& op) {
    takes(1);
    checkNumeric(in_[0]);
    checkAxis(0, in_[0]);
    requireExtents({op.count});
    require(op.count, Relation::AtMost, in_[0].shape.back(),
            [] { return std::string("there must be enough elements to choose from"); });
    Type result = {ElementType::I64, in_[0].shape};
    result.shape.back() = op.count;
    return result;
  }

  Type operator()(const ops::Fourier& /*op*/) {
    takes(1);
    checkFloat(in_[0]);
    checkAxis(1, in_[0]);
    if (in_[0].shape.back() != 2) fail("{} must end with an axis of 2", in_[0].toString());
    return in_[0];
  }

  Type operator()(const ops::Determinant& /*op*/) {
    takes(1);
    checkFloat(in_[0]);
    checkAxis(1, in_[0]);
    const Shape& shape = in_[0].shape;
    unify(shape.back(), shape[shape.size() - 2],
          [&] { return fmt::format("the matrices {} must be square", toString(shape)); });
    return {in_[0].element, {shape.begin(), shape.end() - 2}};
  }

  Type operator()(const ops::Reduce& op) {
    takes(1);
    if (op.kind != ops::Reduction::Min && op.kind != ops::Reduction::Max) checkNumeric(in_[0]);
    if (std::adjacent_find(op.axes.begin(), op.axes.end(), std::greater_equal()) != op.axes.end()) {
      fail("the axes {} must ascend without repeating", listOf(op.axes));
    }
    Type result = in_[0];
    for (const int64_t axis : op.axes) {
      checkAxis(axis, in_[0]);
      result.shape[axis] = 1;
    }
    return result;
  }

  Type operator()(const ops::Pool& op) {
    takes(1);
    op.kind == ops::Pooling::Max ? checkNumeric(in_[0]) : checkFloat(in_[0]);
    checkWindow(op.window);
    checkSpatialList("kernel", op.kernel);
    if (op.extents.size() != op.kernel.size()) fail("each spatial axis needs one result extent");
    requireExtents(op.extents);
    Shape shape = {in_[0].shape[0], in_[0].shape[1]};
    shape.insert(shape.end(), op.extents.begin(), op.extents.end());
    return {in_[0].element, shape};
  }

  Type operator()(const ops::FullyConnected& op) {
    takesAtLeast(2);
    checkNumeric(in_[0]);
    const ElementType raw = rawElementOf(op, in_[0].element);
    const bool bothWiden =
        raw != in_[0].element && rawElementOf(op, in_[1].element) != in_[1].element;
    if (!bothWiden) checkSameElement(in_[0], in_[1]);
    if (op.scale != 1) checkFloat(in_[0]);
    const Shape shape = productShape(optionallyPermuted(in_[0].shape, op.permA),
                                     optionallyPermuted(in_[1].shape, op.permB));
    return withEpilogue({raw, optionallyPermuted(shape, op.permResult)}, op.epilogue, 2);
  }

  Type operator()(const ops::Conv& op) {
    takesAtLeast(2);
    const Shape& x = in_[0].shape;
    const Shape& weights = in_[1].shape;
    checkFloat(in_[0]);
    checkSameElement(in_[0], in_[1]);
    checkWindow(op.window);
    const auto what = [&] {
      return fmt::format("weights {} in {} groups must suit the input {}", toString(weights),
                         op.groups, toString(x));
    };
    if (weights.size() != x.size() || op.groups < 1) throw Error(what());
    require(x[1], Relation::Equal, weights[1] * op.groups, what);
    require(floorDiv(weights[0], op.groups) * op.groups, Relation::Equal, weights[0], what);
    Shape shape = {x[0], weights[0]};
    for (size_t i = 0; i + 2 < x.size(); ++i) {
      const Dim padded = x[i + 2] + op.window.padsBefore[i] + op.window.padsAfter[i];
      const Dim span = (weights[i + 2] - 1) * op.window.dilations[i] + 1;
      require(1, Relation::AtMost, weights[i + 2], what);
      require(span, Relation::AtMost, padded + op.window.strides[i], what);
      shape.push_back(floorDiv(padded - span, op.window.strides[i]) + 1);
    }
    return withEpilogue({in_[0].element, shape}, op.epilogue, 2);
  }

  Type operator()(const ops::Softmax& op) {
    takes(1);
    checkFloat(in_[0]);
    checkAxis(op.axis, in_[0]);
    return in_[0];
  }

  Type operator()(const ops::Norm& op) {
    takesAtLeast(1);
    checkFloat(in_[0]);
    checkAxis(0, in_[0]);
    return withEpilogue(in_[0], op.epilogue, 1);
  }

  Type operator()(const ops::Attention& op) {
    takesAtLeast(3);
    checkFloat(in_[0]);
    checkSameElement(in_[0], in_[1]);
    checkSameElement(in_[0], in_[2]);
    Shape keys = in_[1].shape;
    if (keys.size() >= 2) std::swap(keys[keys.size() - 2], keys.back());
    const Type scores = {in_[0].element, productShape(in_[0].shape, keys)};
    checkSameElement(withEpilogue(scores, op.scores, 3), scores);
    return {scores.element, productShape(scores.shape, in_[2].shape)};
  }

 private:
  void takes(size_t count) const {
    if (in_.size() != count) fail("{} operands are expected, not {}", count, in_.size());
  }

  void takesAtLeast(size_t count) const {
    if (in_.size() < count) fail("at least {} operands are expected, not {}", count, in_.size());
  }

  // `what` is a function, because most requirements hold trivially and need no message.
  void require(const Dim& left, Relation relation, const Dim& right, const auto& what) {
    if (left == right || (relation == Relation::BroadcastsTo && left == 1)) return;
    if (relation == Relation::AtMost && provablyAtMost(left, right)) return;
    Requirement requirement = {left, relation, right, what()};
    if (!alwaysHolds(requirement)) requirements_.push_back(std::move(requirement));
  }

  // Requires two extents to be equal, and returns the more informative.
  Dim unify(const Dim& a, const Dim& b, const auto& what) {
    require(a, Relation::Equal, b, what);
    return b.isConstant() ? b : a;
  }

  void requireExtents(const Shape& shape) {
    for (const Dim& extent : shape) {
      require(0, Relation::AtMost, extent,
              [&] { return fmt::format("the extents {} can't be negative", toString(shape)); });
    }
  }

  void requireBroadcast(const Shape& from, const Shape& to, const auto& what) {
    if (from.size() > to.size()) throw Error(what());
    for (size_t i = 1; i <= from.size(); ++i) {
      require(from[from.size() - i], Relation::BroadcastsTo, to[to.size() - i], what);
    }
  }

  void requireBroadcast(const Shape& from, const Shape& to) {
    requireBroadcast(from, to, [&] {
      return fmt::format("the shape {} must broadcast to {}", toString(from), toString(to));
    });
  }

  Shape broadcastBoth(const Shape& a, const Shape& b) {
    const auto what = [&] {
      return fmt::format("the shapes {} and {} must broadcast together", toString(a), toString(b));
    };
    Shape shape = broadcastShapes(a, b);
    requireBroadcast(a, shape, what);
    requireBroadcast(b, shape, what);
    return shape;
  }

  Shape broadcastAll(std::span<const Type> types) {
    Shape shape;
    for (const Type& type : types) shape = broadcastBoth(shape, type.shape);
    return shape;
  }

  Shape gatheredShape(int64_t axis, std::span<const Type> indices) {
    const Shape& data = in_[0].shape;
    checkAxis(axis, in_[0]);
    checkAxis(axis + std::ssize(indices) - 1, in_[0]);
    for (const Type& index : indices) {
      if (index.element != ElementType::I64 && index.element != ElementType::I32) {
        fail("indices must have type i32 or i64, not {}", nameOf(index.element));
      }
    }
    Shape shape = broadcastAll(indices);
    shape.insert(shape.begin(), data.begin(), data.begin() + axis);
    shape.insert(shape.end(), data.begin() + axis + std::ssize(indices), data.end());
    return shape;
  }

  Shape productShape(const Shape& a, const Shape& b) {
    if (a.size() < 2 || b.size() < 2) {
      fail("a product needs matrices, not the shapes {} and {}", toString(a), toString(b));
    }
    require(a.back(), Relation::Equal, b[b.size() - 2], [&] {
      return fmt::format("the inner dimensions of {} and {} must agree", toString(a), toString(b));
    });
    Shape shape = broadcastBoth({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
    shape.insert(shape.end(), {a[a.size() - 2], b.back()});
    return shape;
  }

  Type withEpilogue(Type raw, const Formula& epilogue, size_t fixedOperands) {
    if (epilogue.empty()) {
      takes(fixedOperands);
      return raw;
    }
    std::vector<ElementType> elements = {raw.element};
    for (const Type& extra : in_.subspan(fixedOperands)) {
      requireBroadcast(extra.shape, raw.shape);
      elements.push_back(extra.element);
    }
    checkOperands(epilogue, elements);
    return {epilogue.resultType(), std::move(raw.shape)};
  }

  void checkSpatialList(std::string_view name, const Extents& values) const {
    const auto isSensible = [](int64_t value) { return isWithin(value, 1); };
    if (std::ssize(values) != in_[0].rank() - 2 ||
        !std::all_of(values.begin(), values.end(), isSensible)) {
      fail("{} {} must have a positive entry, below 2^31, for each spatial axis of {}", name,
           listOf(values), in_[0].toString());
    }
  }

  void checkWindow(const ops::Window& window) const {
    if (in_[0].rank() < 3) fail("the input {} has no spatial axis", in_[0].toString());
    checkSpatialList("strides", window.strides);
    checkSpatialList("dilations", window.dilations);
    if (window.padsBefore.size() != window.strides.size() ||
        window.padsAfter.size() != window.strides.size()) {
      fail("each spatial axis of {} needs two pads", in_[0].toString());
    }
    for (const Shape* pads : {&window.padsBefore, &window.padsAfter}) {
      for (const Dim& pad : *pads) {
        if (!isWithin(pad.constant().value_or(0), -kLargestStep))
          fail("the pads {} are too large", toString(*pads));
      }
    }
  }

  static std::vector<ElementType> elementsOf(std::span<const Type> types) {
    std::vector<ElementType> elements;
    for (const Type& type : types) elements.push_back(type.element);
    return elements;
  }

  static void checkOperands(const Formula& formula, std::span<const ElementType> operands) {
    if (formula.instructions().size() > kMaxFormulaLength ||
        operands.size() > kMaxFormulaOperands) {
      fail("a formula may have at most {} registers and {} operands", kMaxFormulaLength,
           kMaxFormulaOperands);
    }
    for (const Instruction& instruction : formula.instructions()) {
      if (instruction.kind != Instruction::Kind::Operand) continue;
      const auto index = static_cast<size_t>(instruction.operand);
      if (index >= operands.size() || operands[index] != instruction.type) {
        fail("the formula's operand {} is missing or is not of type {}", instruction.operand,
             nameOf(instruction.type));
      }
    }
  }

  static void checkAxis(int64_t axis, const Type& type) {
    if (axis < 0 || axis >= type.rank()) fail("{} has no axis {}", type.toString(), axis);
  }

  static void checkPermutation(const Axes& perm, int64_t rank) {
    const Axes identity = identityPermutation(rank);
    if (!std::is_permutation(perm.begin(), perm.end(), identity.begin(), identity.end())) {
      fail("perm {} is not a permutation of {} axes", listOf(perm), rank);
    }
  }

  static Shape optionallyPermuted(const Shape& shape, const Axes& perm) {
    if (!perm.empty()) checkPermutation(perm, std::ssize(shape));
    return permuted(shape, perm);
  }

  static void checkFloat(const Type& type) {
    if (!isFloat(type.element)) fail("a float type is expected, not {}", type.toString());
  }

  static void checkNumeric(const Type& type) {
    if (type.element == ElementType::Bool)
      fail("a numeric type is expected, not {}", type.toString());
  }

  static void checkSameElement(const Type& a, const Type& b) {
    if (a.element != b.element) {
      fail("the operands have different element types, {} and {}", a.toString(), b.toString());
    }
  }

  std::span<const Type> in_;
  std::vector<Requirement>& requirements_;
};

// Refuses a shape that is too large whatever its symbols turn out to be.
void checkSize(const Type& type) {
  constexpr int64_t kMostElements = int64_t{1} << 36;
  Extents known;
  for (const Dim& extent : type.shape) known.push_back(extent.constant().value_or(1));
  if (const int64_t count = elementCount(known); count > kMostElements) {
    fail("{} is too large: it would take {} of memory, and a tensor may have at most 2^36 elements",
         type.toString(), humanBytes(static_cast<double>(count * bytesOf(type.element))));
  }
}

}  // namespace

std::vector<Type> inferTypes(const Op& op, std::span<const Type> operands,
                             std::vector<Requirement>& requirements) {
  TypeRules rules(operands, requirements);
  const auto applyRule = [&](const auto& attributes) -> std::vector<Type> {
    if constexpr (requires { rules(attributes); }) {
      checkArrays(operands);
      return {rules(attributes)};
    } else {
      return inferControlTypes(op, operands, requirements);
    }
  };
  std::vector<Type> results = std::visit(applyRule, op);
  for (const Type& result : results) checkSize(result);
  return results;
}

}  // namespace mir
