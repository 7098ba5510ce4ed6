#include "products/attention_heads.h"

#include <cmath>

#include "gemm/choice.h"
#include "mir/ops/traits.h"

namespace mir::cpu {
namespace {

using enum ElementType;

constexpr int64_t kFewestTiles = 2;
constexpr int64_t kMostTiles = 8;
// The rows that are widened at once, to find their magnitude.
constexpr int64_t kMeasuredRows = 16;

// The scores' formula, leaving floats for the softmax.
Formula widened(const Formula& scores, ElementType type, std::span<const View> extras) {
  if (type == F32) return scores;
  Formula formula;
  std::vector<int> operands = {formula.operand(0, type)};
  for (const View& extra : extras)
    operands.push_back(formula.operand(static_cast<int>(operands.size()), extra.type.element));
  return formula.endingAt(formula.cast(formula.inlineCall(scores, operands), F32));
}

Gemm productForScores(const Scoring& scoring, const Request& request) {
  const Machine& machine = request.machine;
  const size_t keyAxis = request.step.results[0].type.rank() - 1;
  Epilogue epilogue(machine.isa, scoring.formula, request.declaredElement(), scoring.scale,
                    request.extras(scoring.firstMask), keyAxis);
  return {machine, plainMicrokernel(machine), request.element(0), request.element(1),
          std::move(epilogue)};
}

Gemm productForPlainScores(const Scoring& scoring, const Request& request) {
  const Machine& machine = request.machine;
  Epilogue epilogue(machine.isa, Formula(), F32, scoring.scale, {}, std::nullopt);
  return {machine, plainMicrokernel(machine), request.element(0), request.element(1),
          std::move(epilogue)};
}

// The weights are left unnormalised, and the narrower output is multiplied by 1 / sum instead.
Gemm productForValues(const Request& request) {
  const Machine& machine = request.machine;
  Formula formula;
  const std::array operands = {formula.operand(0, F32), formula.operand(1, F32)};
  const int normalised =
      formula.cast(formula.call(Function::Mul, operands), request.resultElement());
  const std::array factors = {View{.type = {F32, {}}}};
  Epilogue epilogue(machine.isa, formula.endingAt(normalised), F32, 1, factors, std::nullopt);
  return {machine, plainMicrokernel(machine), F32, request.element(2), std::move(epilogue)};
}

// Heads often share their masks, so a worker remembers those of its last. The ranges of their
// blocks follow this in memory, and are empty until they are found.
struct SeenMasks {
  int64_t queries;
  std::array<const std::byte*, kMaxFormulaOperands> starts;

  bool operator==(const SeenMasks&) const = default;
};

}  // namespace

template <class AttentionOp>
Scoring scoringOf(const AttentionOp& op, const Request& request) {
  const size_t firstMask = firstExtraOperand(op);
  return {.scale = op.scale,
          .formula = widened(op.scores, request.declaredElement(), request.extras(firstMask)),
          .zeroNaN = op.zeroNaN,
          .firstMask = firstMask};
}
template Scoring scoringOf(const ops::Attention& op, const Request& request);
template Scoring scoringOf(const ops::RaggedAttention& op, const Request& request);

// One worker's turn at one head.
class AttentionHeads::Visit {
 public:
  Visit(const AttentionHeads& owner, const Head& head, Scratch scratch)
      : owner_(owner),
        head_(head),
        sizes_(head.sizes),
        blockRows_(owner.blockRows(sizes_)),
        scratch_(scratch) {
    recallRanges();
    scores_ = rowMajorPlane(scratch_.take<float>(blockRows_ * paddedPitch(sizes_.keys)),
                            paddedPitch(sizes_.keys));
    factors_ = scratch_.take<float>(blockRows_);
    tops_ = scratch_.take<float>(blockRows_);
    if (sizes_.queries <= kFewestTiles * owner.scores_.microkernel().tileRows) return;
    packedKeys_ = pack(owner.scores_.packer(), transposed(head.keys), sizes_.depth, sizes_.keys);
    packedValues_ = pack(owner.values_.packer(), head.values, sizes_.keys, sizes_.columns);
  }

  void attend(int64_t block) {
    const int64_t row = block * blockRows_;
    const int64_t rows = std::min(blockRows_, sizes_.queries - row);
    std::array<Plane, kMaxFormulaOperands> planes;
    for (size_t i = 0; i < head_.masks.size(); ++i)
      planes[i] = offset(head_.masks[i], owner_.maskWidths_[i], row, 0);
    const std::span<const Plane> masks = std::span(planes).first(head_.masks.size());

    const KeyRange all = {.end = sizes_.keys};
    KeyRange range = all;
    const int64_t step = owner_.scores_.microkernel().panelWidth;
    if (owner_.ranges_.maySkip() && sizes_.keys >= 4 * step) {
      if (ranges_[block].end == 0)
        ranges_[block] = owner_.ranges_.find(masks, rows, sizes_.keys, step, scratch_);
      range = ranges_[block];
    }
    weigh(row, rows, masks, range);
    if (range.end - range.first < sizes_.keys && !isSafeToSkip(range, rows)) {
      range = all;
      weigh(row, rows, masks, range);
    }
    addValues(row, rows, range);
  }

 private:
  void recallRanges() {
    SeenMasks masks = {.queries = sizes_.queries, .starts = {}};
    for (size_t i = 0; i < head_.masks.size(); ++i) masks.starts[i] = head_.masks[i].data;
    SeenMasks& seen = *scratch_.take<SeenMasks>(1);
    const int64_t blocks = ceilDivide(sizes_.queries, blockRows_);
    ranges_ = scratch_.take<KeyRange>(blocks);
    if (std::exchange(seen, masks) != masks) std::fill_n(ranges_, blocks, KeyRange());
  }

  const std::byte* pack(const Packer& packer, const Plane& b, int64_t depth, int64_t columns) {
    std::byte* panels = scratch_.take(packer.packedBytes(depth, columns));
    packer.packRight(panels, b, depth, columns);
    return panels;
  }

  // Leaves the exponentials of the scores, with each row's sum and largest score.
  void weigh(int64_t row, int64_t rows, std::span<const Plane> masks, const KeyRange& range) {
    const Product product = {.rows = rows,
                             .columns = sizes_.keys,
                             .depth = sizes_.depth,
                             .a = offset(head_.queries, widthOf(owner_.elements_[0]), row, 0),
                             .b = transposed(head_.keys),
                             .packed = {.panels = packedKeys_},
                             .result = scores_,
                             .extras = masks};
    const int64_t count = range.end - range.first;
    const auto score = [&](const Gemm& gemm, int64_t first, int64_t end) {
      if (first < end)
        gemm.run(product, {.rows = rows, .column = first, .columns = end - first}, scratch_);
    };
    // A large mask takes longer to read than its scores do to add it.
    score(owner_.plainScores_, range.first, range.endOfPlain);
    score(owner_.scores_, range.endOfPlain, range.end);
    float* first = floatsOf(scores_) + range.first;
    owner_.machine_.isa.exponentiate(first, first, rows, scores_.row, count, factors_, tops_);
  }

  // If one weight is NaN then all are, through their sum.
  void addValues(int64_t row, int64_t rows, const KeyRange& range) {
    const int64_t count = range.end - range.first;
    const Plane weights = offset(scores_, kFloatBytes, 0, range.first);
    for (int64_t i = 0; i < rows; ++i) {
      const bool isZero = count == 0 || (owner_.zeroNaN_ && std::isnan(factors_[i]));
      if (isZero) std::fill_n(floatsOf(weights) + i * weights.row, count, 0.0F);
      factors_[i] = isZero ? 1 : 1 / factors_[i];
    }
    const Plane factors = {.data = reinterpret_cast<std::byte*>(factors_), .row = 1, .column = 0};
    Product product = {.rows = rows,
                       .columns = sizes_.columns,
                       .depth = count,
                       .a = weights,
                       .b = offset(head_.values, widthOf(owner_.elements_[2]), range.first, 0),
                       .result = offset(head_.result, owner_.resultWidth_, row, 0),
                       .extras = {&factors, 1}};
    if (packedValues_ != nullptr) {
      const Gemm& gemm = owner_.values_;
      const int64_t skipped = gemm.packer().rightBytes(range.first, gemm.microkernel().panelWidth);
      product.packed = {.panels = packedValues_ + skipped, .steps = sizes_.keys};
    }
    owner_.values_.run(product, scratch_);
  }

  bool isSafeToSkip(const KeyRange& range, int64_t rows) {
    if (!bound_) {
      const double largest = magnitudeOf(0, head_.queries, sizes_.queries, sizes_.depth) *
                             magnitudeOf(1, head_.keys, sizes_.keys, sizes_.depth);
      // A value that is not finite spoils the result even where its weight is 0.
      const double poison = 0 * magnitudeOf(2, head_.values, sizes_.keys, sizes_.columns);
      bound_ = std::abs(owner_.scale_) * static_cast<double>(sizes_.depth) * largest + poison;
    }
    return owner_.ranges_.isSafeToSkip(range, *bound_, *std::min_element(tops_, tops_ + rows));
  }

  // At least the largest magnitude in one of the three operands, or NaN.
  double magnitudeOf(size_t operand, const Plane& plane, int64_t rows, int64_t columns) const {
    const InstructionSet& isa = owner_.machine_.isa;
    Scratch scratch = scratch_;
    float* buffer = scratch.take<float>(kMeasuredRows * columns);
    const bool isDense =
        owner_.elements_[operand] == F32 && plane.column == 1 && plane.row == columns;
    double largest = 0;
    for (int64_t row = 0; row < rows && columns > 0; row += kMeasuredRows) {
      const int64_t count = std::min(kMeasuredRows, rows - row);
      const Plane some = offset(plane, widthOf(owner_.elements_[operand]), row, 0);
      if (!isDense)
        owner_.widenings_[operand](rowMajorPlane(buffer, columns), some, count, columns);
      const float* values = isDense ? floatsOf(some) : buffer;
      const float high = isa.reduce(Function::Max, values, count * columns);
      if (std::isnan(high)) return high;
      largest = std::max(
          {largest, double{high}, double{-isa.reduce(Function::Min, values, count * columns)}});
    }
    return largest;
  }

  const AttentionHeads& owner_;
  const Head& head_;
  Sizes sizes_;
  int64_t blockRows_;
  Scratch scratch_;
  KeyRange* ranges_ = nullptr;
  Plane scores_;
  float* factors_;
  float* tops_;
  const std::byte* packedKeys_ = nullptr;
  const std::byte* packedValues_ = nullptr;
  std::optional<double> bound_;  // Of the scores' magnitudes.
};

AttentionHeads::AttentionHeads(const Scoring& scoring, const Request& request)
    : machine_(request.machine),
      scale_(scoring.scale),
      zeroNaN_(scoring.zeroNaN),
      elements_{request.element(0), request.element(1), request.element(2)},
      resultWidth_(widthOf(request.resultElement())),
      scores_(productForScores(scoring, request)),
      plainScores_(productForPlainScores(scoring, request)),
      values_(productForValues(request)),
      ranges_(machine_.isa, scoring.formula, request.extras(scoring.firstMask)) {
  for (size_t i = 0; i < elements_.size(); ++i)
    widenings_[i] = Conversion(machine_.isa, elements_[i], F32);
  for (const View& mask : request.extras(scoring.firstMask))
    maskWidths_.push_back(widthOf(mask.type.element));
}

// A block's scores take a quarter of the cache, if that is a sensible number of tiles.
int64_t AttentionHeads::blockRows(const Sizes& sizes) const {
  const int64_t tileRows = scores_.microkernel().tileRows;
  const int64_t rowsFitting = machine_.level2Bytes / 4 / (paddedPitch(sizes.keys) * kFloatBytes);
  const int64_t tiles = std::clamp(rowsFitting / tileRows, kFewestTiles, kMostTiles);
  return evenPart(sizes.queries, tiles * tileRows, tileRows);
}

double AttentionHeads::workOf(const Sizes& sizes) {
  // Few rows take as long as several, because they wait for memory.
  constexpr int64_t kRowsOfMemory = 4;
  constexpr int64_t kWorkOfSoftmax = 16;
  return static_cast<double>(std::max(sizes.queries, kRowsOfMemory)) *
         static_cast<double>(sizes.keys * (sizes.depth + kWorkOfSoftmax + sizes.columns));
}

// It must do for any smaller head, and for any range of its keys.
size_t AttentionHeads::bytesPerWorker(const Sizes& most) const {
  const int64_t tileRows = scores_.microkernel().tileRows;
  const int64_t rows = std::min(most.queries, kMostTiles * tileRows);
  const int64_t scoreBytes =
      std::min(rows * paddedPitch(most.keys) * kFloatBytes,
               std::max(machine_.level2Bytes / 4,
                        kFewestTiles * tileRows * paddedPitch(most.keys) * kFloatBytes));
  size_t bytes = Scratch::bytesFor<SeenMasks>(1) +
                 Scratch::bytesFor<KeyRange>(ceilDivide(most.queries, tileRows)) +
                 Scratch::bytesFor(scoreBytes) + 2 * Scratch::bytesFor<float>(rows);
  if (most.queries > kFewestTiles * tileRows) {
    bytes += Scratch::bytesFor(scores_.packer().packedBytes(most.depth, most.keys));
    bytes += Scratch::bytesFor(values_.packer().packedBytes(most.keys, most.columns));
  }
  const int64_t unpackedRows = std::min(rows, kFewestTiles * tileRows);
  return bytes +
         std::max({scores_.scratchBytes(rows, most.keys, most.depth, /*isPacked=*/true),
                   scores_.scratchBytes(unpackedRows, most.keys, most.depth, /*isPacked=*/false),
                   values_.scratchBytesUpTo(rows, most.columns, most.keys),
                   ranges_.scratchBytes(rows),
                   Scratch::bytesFor<float>(kMeasuredRows * std::max(most.depth, most.columns))});
}

void AttentionHeads::forget(Scratch scratch) { *scratch.take<SeenMasks>(1) = {}; }

void AttentionHeads::attend(const Head& head, int64_t firstBlock, int64_t lastBlock,
                            Scratch scratch) const {
  if (firstBlock == lastBlock) return;
  Visit visit(*this, head, scratch);
  for (int64_t block = firstBlock; block < lastBlock; ++block) visit.attend(block);
}

}  // namespace mir::cpu
