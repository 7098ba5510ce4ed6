#include "integers/epilogue.h"

namespace mir::cpu {
namespace {

using Stores = IntegerFinish::Stores;

// The step's operands are the input, the weights, their zero points, and the extras. A ResultMatrix
// starts at the first zero point, so that operand k of the formula is its view 1 + k.
constexpr size_t kFirstZeroPoint = 2;
constexpr size_t kFirstExtra = 4;
constexpr size_t kViewOfRaw = 1;

const uint8_t* bytesIn(const Plane& plane) { return reinterpret_cast<const uint8_t*>(plane.data); }

}  // namespace

ResultMatrix::ResultMatrix(const Launch& launch, int columnAxis)
    : StackedRows(launch.operands.subspan(kFirstZeroPoint), launch.results[0], columnAxis),
      inputFlip_(flipOf(launch.operands[0].element)),
      weightFlip_(flipOf(launch.operands[1].element)) {}

void ResultMatrix::readInputZeroPoints(int32_t* to, int64_t row, int64_t rows) const {
  forEachStretch(row, rows, 0, [&](const LoopNest::Planes& planes, int64_t done, int64_t count) {
    const uint8_t* from = bytesIn(planes[0]);
    if (planes[0].row == 0) return void(std::fill_n(to + done, count, *from ^ inputFlip_));
    for (int64_t i = 0; i < count; ++i) to[done + i] = from[i * planes[0].row] ^ inputFlip_;
  });
}

void ResultMatrix::readWeightZeroPoints(uint8_t* to, int64_t column, int64_t columns) const {
  forEachStretch(0, 1, column, [&](const LoopNest::Planes& planes, int64_t, int64_t) {
    const uint8_t* from = bytesIn(planes[1]);
    const int64_t stride = planes[1].column;
    const uint8_t flip = weightFlip_;
    if (stride == 0) return void(std::fill_n(to, columns, *from ^ flip));
    for (int64_t j = 0; j < columns; ++j) to[j] = from[j * stride] ^ flip;
  });
}

class IntegerEpilogue::Matcher {
 public:
  Matcher(const Request& request, const Formula& formula, size_t columnAxis)
      : request_(request),
        formula_(formula),
        columnAxis_(columnAxis),
        cursor_(formula, Formula(formula).operand(0, ElementType::I32)) {}

  Fused match() && {
    if (cursor_.value() == std::ssize(formula_.instructions())) return {.rest = formula_};
    if (const Instruction* bias = cursor_.otherOf(Function::Add); bias && isRowVector(*bias)) {
      fused_.integerBias = bias->operand;
      cursor_.pass(Function::Add);
    }
    const Instruction* conversion = cursor_.next(Function::Cast);
    if (conversion != nullptr && conversion->type == ElementType::F32) {
      cursor_.pass(Function::Cast);
      matchReal();
    }
    fused_.rest = formula_.startingAt(cursor_.value());
    return std::move(fused_);
  }

 private:
  void matchReal() {
    if (const Instruction* factor = cursor_.otherOf(Function::Mul); factor && takeFactor(*factor))
      cursor_.pass(Function::Mul);
    while (fused_.addends.size() < std::size(IntegerFinish().addends)) {
      const Instruction* addend = cursor_.otherOf(Function::Add);
      if (addend == nullptr || columnStrideOf(*addend) != 1) break;
      fused_.addends.push_back(addend->operand);
      cursor_.pass(Function::Add);
    }
    const std::optional<Bounds> bounds = takeClamp(cursor_);
    std::optional<Requantization> requantization;
    if (suitsBytes()) requantization = takeQuantize(cursor_, bounds.value_or(Bounds()));
    fused_.stores = requantization ? Stores::Bytes : Stores::Real;
    fused_.clampsReal = bounds && !requantization;
    if (bounds) fused_.requantization = {.low = bounds->low, .high = bounds->high};
    if (requantization) fused_.requantization = *requantization;
  }

  // It may be one leaf or the product of two. At most one may vary with the column, and that with
  // nothing else.
  bool takeFactor(const Instruction& factor) {
    std::vector<Instruction> leaves = {factor};
    if (factor.function == Function::Mul)
      leaves = {cursor_.at(factor.argumentSlots[0]), cursor_.at(factor.argumentSlots[1])};
    Fused taken = fused_;
    for (const Instruction& leaf : leaves) {
      if (leaf.kind == Instruction::Kind::Literal) {
        taken.scale *= static_cast<float>(leaf.literal.real());
      } else if (columnStrideOf(leaf) == 0) {
        taken.rowFactors.push_back(leaf.operand);
      } else if (isRowVector(leaf) && !taken.columnFactor) {
        taken.columnFactor = leaf.operand;
      } else {
        return false;
      }
    }
    fused_ = std::move(taken);
    return true;
  }

  // The fused requantisation treats all rows alike, and has no thought for NaN.
  bool suitsBytes() const {
    constexpr float kLargest = 1e12F;
    const auto isModest = [](float x) { return std::abs(x) <= kLargest; };
    const auto holdsModestNumbers = [&](int operand) {
      const Tensor* constant = request_.plan.constantBehind(viewOf(operand));
      return constant != nullptr && isSameInEveryRow(viewOf(operand)) &&
             std::all_of(constant->elements<float>().begin(), constant->elements<float>().end(),
                         isModest);
    };
    std::vector<int> operands = fused_.addends;
    operands.insert(operands.end(), fused_.rowFactors.begin(), fused_.rowFactors.end());
    if (fused_.columnFactor) operands.push_back(*fused_.columnFactor);
    return isModest(fused_.scale) &&
           std::all_of(operands.begin(), operands.end(), holdsModestNumbers);
  }

  const View& viewOf(int operand) const { return request_.extras(kFirstExtra)[operand - 1]; }

  std::optional<int64_t> columnStrideOf(const Instruction& leaf) const {
    if (leaf.kind != Instruction::Kind::Operand || leaf.operand == 0) return std::nullopt;
    return viewOf(leaf.operand).strides[columnAxis_].constant();
  }

  bool isRowVector(const Instruction& leaf) const {
    return columnStrideOf(leaf) == 1 && isSameInEveryRow(viewOf(leaf.operand));
  }

  bool isSameInEveryRow(const View& view) const {
    for (size_t axis = 0; axis < view.strides.size(); ++axis) {
      if (axis != columnAxis_ && view.strides[axis] != 0 && view.type.shape[axis] != 1)
        return false;
    }
    return true;
  }

  const Request& request_;
  const Formula& formula_;
  size_t columnAxis_;
  FormulaCursor cursor_;
  Fused fused_;
};

IntegerEpilogue::IntegerEpilogue(const Request& request, const Formula& formula, size_t columnAxis)
    : isa_(request.machine.isa),
      extras_(request.extras(kFirstExtra).size()),
      fused_(Matcher(request, formula, columnAxis).match()),
      rest_(isa_, fused_.rest, request.resultElement(), /*firstIsRaw=*/false) {}

size_t IntegerEpilogue::scratchBytes() const {
  return Scratch::bytesFor<float>(kSlabRows) + Scratch::bytesFor<float>(kSlabElements) +
         rest_.scratchBytes();
}

void IntegerEpilogue::finish(const IntegerFinish& slab, const ResultMatrix& result, int64_t row,
                             int64_t column, Scratch scratch) const {
  const auto finishSome = [&](const LoopNest::Planes& planes, int64_t done, int64_t count) {
    IntegerFinish finish = slab;
    finish.rows = count;
    finish.sums += done * slab.sumPitch;
    if (slab.rowZeros != nullptr) finish.rowZeros += done;
    if (slab.rowSums != nullptr) finish.rowSums += done;
    finishStretch(finish, planes, scratch);
  };
  result.forEachStretch(row, slab.rows, column, finishSome);
}

void IntegerEpilogue::finishStretch(IntegerFinish finish, const LoopNest::Planes& planes,
                                    Scratch scratch) const {
  const std::span<const Plane> operands = std::span(planes).subspan(kViewOfRaw, 1 + extras_);
  const Plane& result = planes[kViewOfRaw + 1 + extras_];
  float* rowFactors = scratch.take<float>(kSlabRows);
  std::fill_n(rowFactors, finish.rows, fused_.scale);
  for (const int operand : fused_.rowFactors) {
    const Plane& factor = operands[operand];
    for (int64_t i = 0; i < finish.rows; ++i) rowFactors[i] *= floatsOf(factor)[i * factor.row];
  }
  finish.rowFactors = rowFactors;
  if (fused_.columnFactor) finish.factors = floatsOf(operands[*fused_.columnFactor]);
  if (fused_.integerBias)
    finish.integerBias = reinterpret_cast<const int32_t*>(operands[*fused_.integerBias].data);
  for (size_t i = 0; i < fused_.addends.size(); ++i) {
    finish.addends[i] = floatsOf(operands[fused_.addends[i]]);
    finish.addendPitches[i] = operands[fused_.addends[i]].row;
  }
  finish.stores = fused_.stores;
  finish.clampsReal = fused_.clampsReal;
  finish.requantization = fused_.requantization;

  const bool isFinal = fused_.rest.empty() && result.column == 1;
  const Plane target =
      isFinal ? result : rowMajorPlane(scratch.take<float>(kSlabElements), finish.columns);
  finish.result = target.data;
  finish.resultPitch = target.row;
  isa_.integers.finish(finish);
  if (isFinal) return;
  std::array<Plane, kMaxFormulaOperands> rest = {target};
  std::copy(operands.begin() + 1, operands.end(), rest.begin() + 1);
  rest_.run(result, std::span(rest).first(operands.size()), finish.rows, finish.columns, scratch);
}

}  // namespace mir::cpu
