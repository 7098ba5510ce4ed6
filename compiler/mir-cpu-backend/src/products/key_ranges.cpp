#include "products/key_ranges.h"

#include <cmath>

namespace mir::cpu {
namespace {

// Anything lower is tried as a mask.
constexpr float kLikelyMasked = -1e3F;
constexpr int64_t kMostKeysAtOnce = 256;
// Adding any number that matters to this score changes it.
constexpr float kMarker = 0x1.234568p-100F;

// How many times as much as the score the call's result may change, given that for its arguments.
double gainOfCall(const Instruction& call, std::span<const Instruction> code,
                  std::span<const double> gains) {
  using enum Function;
  const std::span<const int> arguments = call.arguments();
  const auto gain = [&](size_t i) { return gains[arguments[i]]; };
  double sum = 0;
  for (size_t i = 0; i < arguments.size(); ++i) sum += gain(i);
  if (sum == 0) return 0;
  const Function function = call.function;
  if (!isFloat(call.type)) return HUGE_VAL;
  if (function == Add || function == Sub || function == Min || function == Max ||
      function == Tanh || function == Cast || (function == Select && gain(0) == 0))
    return sum;
  for (const size_t side : {0, 1}) {
    if (arguments.size() != 2 || code[arguments[side]].kind != Instruction::Kind::Literal) continue;
    const double factor = std::abs(code[arguments[side]].literal.real());
    if (function == Mul) return sum * factor;
    if (function == Div && side == 1) return sum / factor;
  }
  return HUGE_VAL;
}

double gainOf(const Formula& scores) {
  const std::span<const Instruction> code = scores.instructions();
  std::vector<double> gains;
  for (const Instruction& each : code) {
    const bool isScore = each.kind == Instruction::Kind::Operand && each.operand == 0;
    gains.push_back(isScore ? 1 : gainOfCall(each, code, gains));
  }
  return gains.back();
}

// Whether a score only has terms added to it, or is replaced by a literal. Then a formula that
// leaves the marker as it is does so for every score.
bool onlyShifts(const Formula& scores) {
  const std::span<const Instruction> code = scores.instructions();
  std::vector<bool> isScore;
  for (const Instruction& each : code) {
    const std::span<const int> arguments = each.arguments();
    const auto carriers =
        std::count_if(arguments.begin(), arguments.end(), [&](int i) { return isScore[i]; });
    isScore.push_back(carriers > 0 ||
                      (each.kind == Instruction::Kind::Operand && each.operand == 0));
    if (carriers == 0) continue;
    if (carriers > 1 || each.type != ElementType::F32) return false;
    if (each.function == Function::Add) continue;
    if (each.function != Function::Select) return false;
    const Instruction& other = code[arguments[isScore[arguments[1]] ? 2 : 1]];
    if (other.kind != Instruction::Kind::Literal || std::abs(other.literal.real()) < 1)
      return false;
  }
  return !isScore.empty() && isScore.back();
}

// Calls `tryToPass(stride)` until it fails on a stride of `step`. Strides grow while they succeed,
// and start small again where one fails.
void advance(int64_t step, const auto& tryToPass) {
  for (int64_t stride = step;;) {
    const bool passed = tryToPass(stride);
    if (!passed && stride == step) return;
    stride = passed ? std::min(2 * stride, kMostKeysAtOnce) : step;
  }
}

bool isScorePlusMask(const Formula& scores, std::span<const View> masks) {
  const std::span<const Instruction> code = scores.instructions();
  return masks.size() == 1 && masks[0].type.element == ElementType::F32 && code.size() == 3 &&
         code[0].kind == Instruction::Kind::Operand && code[1].kind == Instruction::Kind::Operand &&
         code[2].function == Function::Add && code[2].arguments()[0] != code[2].arguments()[1];
}

}  // namespace

KeyRanges::KeyRanges(const InstructionSet& isa, const Formula& scores, std::span<const View> masks)
    : isa_(isa),
      gain_(masks.empty() ? HUGE_VAL : gainOf(scores)),
      onlyShifts_(onlyShifts(scores)),
      isScorePlusMask_(isScorePlusMask(scores, masks)),
      formula_(isa, scores, ElementType::F32, /*firstIsRaw=*/true) {
  for (const View& mask : masks) widths_.push_back(widthOf(mask.type.element));
}

size_t KeyRanges::scratchBytes(int64_t rows) const {
  return Scratch::bytesFor<float>(rows * kMostKeysAtOnce) + formula_.scratchBytes();
}

std::span<const float> KeyRanges::probe(float score, std::span<const Plane> masks, int64_t rows,
                                        int64_t first, int64_t count, Scratch scratch) const {
  std::array<Plane, kMaxFormulaOperands> operands = {Plane{reinterpret_cast<std::byte*>(&score)}};
  for (size_t i = 0; i < masks.size(); ++i)
    operands[i + 1] = offset(masks[i], widths_[i], 0, first);
  if (std::all_of(masks.begin(), masks.end(), [](const Plane& mask) { return mask.row == 0; }))
    rows = 1;
  if (isScorePlusMask_ && masks[0].column == 1) {
    float* extremes = scratch.take<float>(2 * rows);
    isa_.reduceRows(Function::Max, extremes, operands[1], rows, count);
    isa_.reduceRows(Function::Min, extremes + rows, operands[1], rows, count);
    for (int64_t i = 0; i < 2 * rows; ++i) extremes[i] += score;
    return {extremes, static_cast<size_t>(2 * rows)};
  }
  float* levels = scratch.take<float>(rows * count);
  formula_.run(rowMajorPlane(levels, count), std::span(operands).first(masks.size() + 1), rows,
               count, scratch);
  return {levels, static_cast<size_t>(rows * count)};
}

float KeyRanges::extremeOf(Function which, std::span<const float> values) const {
  return isa_.reduce(which, values.data(), std::ssize(values));
}

// From each end inwards, so the work is in proportion to what it saves.
KeyRange KeyRanges::find(std::span<const Plane> masks, int64_t rows, int64_t keys, int64_t step,
                         Scratch scratch) const {
  KeyRange range = {.end = keys, .highestOutside = -HUGE_VALF};
  const auto isHidden = [&](int64_t first, int64_t end) {
    const float highest =
        extremeOf(Function::Max, probe(0, masks, rows, first, end - first, scratch));
    if (!(highest <= kLikelyMasked)) return false;
    range.highestOutside = std::max(range.highestOutside, highest);
    return true;
  };
  // The end needn't be that of a panel.
  advance(isa_.lanes, [&](int64_t stride) {
    const int64_t end = std::max<int64_t>(roundUp(range.end, isa_.lanes) - stride, 0);
    const bool drops = end < range.end && isHidden(end, range.end);
    if (drops) range.end = end;
    return drops;
  });
  advance(step, [&](int64_t stride) {
    const int64_t first = std::min(range.first + stride, range.end);
    const bool drops = range.first < first && isHidden(range.first, first);
    if (drops) range.first = first;
    return drops;
  });
  if (range.first == range.end) return {.end = keys};

  range.endOfPlain = range.first;
  advance(step, [&](int64_t stride) {
    const int64_t count = std::min(stride, range.end - range.endOfPlain);
    if (!onlyShifts_ || count == 0) return false;
    const std::span<const float> results =
        probe(kMarker, masks, rows, range.endOfPlain, count, scratch);
    const bool isPlain = extremeOf(Function::Min, results) == kMarker &&
                         extremeOf(Function::Max, results) == kMarker;
    if (isPlain) range.endOfPlain += count;
    return isPlain;
  });
  return range;
}

bool KeyRanges::isSafeToSkip(const KeyRange& range, double bound, float lowestTop) const {
  // Below this, an exponential is 0 in float32.
  constexpr double kUnderflow = 110;
  // The formula may round to 16 bits.
  constexpr double kRounding = 0.02;
  const double highest = range.highestOutside * (1 - kRounding) + gain_ * bound * (1 + kRounding);
  return highest + kUnderflow < lowestTop;
}

}  // namespace mir::cpu
