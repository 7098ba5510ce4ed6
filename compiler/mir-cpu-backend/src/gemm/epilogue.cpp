#include "gemm/epilogue.h"

#include "gemm/activation.h"

namespace mir::cpu {

Epilogue::Epilogue(const InstructionSet& isa, Formula formula, ElementType raw, double scale,
                   std::span<const View> extras, std::optional<size_t> columnAxis)
    : raw_(raw),
      result_(formula.empty() ? raw : formula.resultType()),
      resultWidth_(widthOf(result_)),
      scale_(static_cast<float>(scale)),
      rest_(isa, takeRegisterPart(std::move(formula), extras, columnAxis), result_,
            /*firstIsRaw=*/true) {
  for (const View& extra : extras) extraWidths_.push_back(widthOf(extra.type.element));
}

Formula Epilogue::takeRegisterPart(Formula formula, std::span<const View> extras,
                                   std::optional<size_t> columnAxis) {
  if (raw_ == ElementType::F32 && columnAxis) {
    while (addends_.size() < std::size(Finish().addends)) {
      std::optional<PeeledCall> sum = peel(formula, Function::Add);
      if (!sum) break;
      // A stride that is 1 or 0, as a mask's length decides, is still no good.
      if (extras[sum->operand - 1].strides[*columnAxis] != 1) break;
      addends_.push_back(sum->operand - 1);
      formula = std::move(sum->rest);
    }
    if (std::optional<PeeledActivation> peeled = peelActivation(formula)) {
      activation_ = peeled->activation;
      formula = std::move(peeled->rest);
    }
  }
  hasRest_ = !formula.empty();
  return formula;
}

Finish Epilogue::finishAt(std::span<const Plane> extras, int64_t row, int64_t column) const {
  Finish finish = {.scale = scale_, .activation = activation_};
  for (size_t i = 0; i < addends_.size(); ++i) {
    const Plane& addend = extras[addends_[i]];
    finish.addends[i] = floatsOf(addend) + row * addend.row + column;
    finish.addendRows[i] = addend.row;
  }
  return finish;
}

void Epilogue::complete(const Plane& result, const Plane& sums, std::span<const Plane> extras,
                        const Part& part, Scratch scratch) const {
  const Plane out = offset(result, resultWidth_, part.row, part.column);
  if (!hasRest_ && out.data == sums.data) return;
  std::array<Plane, kMaxFormulaOperands> operands = {sums};
  for (size_t i = 0; i < extras.size(); ++i)
    operands[i + 1] = offset(extras[i], extraWidths_[i], part.row, part.column);
  rest_.run(out, std::span(operands).first(extras.size() + 1), part.rows, part.columns, scratch);
}

}  // namespace mir::cpu
