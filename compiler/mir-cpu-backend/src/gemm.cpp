// A block of a stays in the second-level cache while b streams past it, one panel at a time. This
// is the classic blocking with the operands' roles exchanged: weights are usually read from memory
// exactly once, in the order in which they were packed, and activations are not packed at all.

#include "gemm.h"

namespace mir::cpu {
namespace {

// The most words of depth in one pass. Deeper passes save loads and stores of the sums, but leave
// room for fewer rows, and longer sums round more.
constexpr int64_t kDeepestPass = 512;
// The columns that are packed, multiplied and finished together, while they are in cache.
constexpr int64_t kChunkColumns = 128;
// The most columns of b that are held packed for later rows to reuse.
constexpr int64_t kRepackedColumns = 2048;
// Up to this many rows, a product mostly waits for b, and so is blocked for reading b once.
constexpr int64_t kFewRows = 12;
// With several rows, the sums of this many columns stay in cache while b streams past.
constexpr int64_t kStreamedColumns = 1024;

}  // namespace

// One block of rows against one range of the depth.
struct Gemm::Pass {
  Access access;
  Part part;
  int64_t word;
  int64_t words;
  bool isLast;
  bool mustPack;     // This is the first block of rows to read this part of b.
  bool keepsPacked;  // Later blocks of rows will read it too.
  // Scratch for a as it is gathered and as it is converted, for b, and for the sums. The last is
  // null if the result holds them.
  float* patches;
  float* left;
  float* right;
  float* sums;
  Scratch scratch;
};

Gemm::Gemm(const Machine& machine, Words words, ElementType a, ElementType b, Epilogue epilogue)
    : machine_(machine),
      simd_(machine.simd),
      packer_(simd_, words, a, b),
      isPlainRight_(b == ElementType::F32),
      aWidth_(static_cast<int64_t>(bytesOf(a))),
      bWidth_(static_cast<int64_t>(bytesOf(b))),
      deepestPass_(std::min(kDeepestPass, machine.level2Bytes / 8 / (4 * simd_.panelWidth))),
      blockRows_(rowsFitting(deepestPass_)),
      epilogue_(std::move(epilogue)) {}

// A panel's runs and outliers span the whole depth.
int64_t Gemm::passWords(int64_t depth) const {
  const int64_t words = std::max<int64_t>(packer_.wordsIn(depth), 1);
  return packer_.words() == Words::ByteRuns ? words : evenPart(words, deepestPass_);
}

int64_t Gemm::rowsFitting(int64_t words) const {
  return std::max(machine_.level2Bytes / 2 / (4 * packer_.leftWords(words)), kFewRows);
}

int64_t Gemm::blockRows(int64_t words) const {
  return words <= deepestPass_ ? blockRows_ : rowsFitting(words);
}

size_t Gemm::scratchBytes(int64_t rows, int64_t columns, int64_t depth, bool isPacked) const {
  const int64_t step = passWords(depth);
  const int64_t height = std::min(rows, blockRows(step) + simd_.tileRows);
  // With few rows, a pass may take the whole depth. Patches may be gathered and then converted.
  const auto leftBytes = [&](int64_t count, int64_t words) {
    return Scratch::bytesFor<float>(count * paddedPitch(packer_.leftWords(words))) +
           Scratch::bytesFor<float>(count * paddedPitch(words * packer_.perWord()));
  };
  const int64_t right =
      isPacked ? 0 : step * roundUp(std::min(columns, kRepackedColumns), simd_.panelWidth);
  return std::max(leftBytes(height, step),
                  leftBytes(std::min(rows, kFewRows), packer_.wordsIn(depth))) +
         Scratch::bytesFor<float>(right) +
         Scratch::bytesFor<float>(height * paddedPitch(kChunkColumns)) + epilogue_.scratchBytes();
}

Gemm::Access Gemm::chooseAccess(const Product& product, const Part& part) const {
  if (product.packed != nullptr) return Access::Packed;
  if (!isPlainRight_) return Access::Repacked;
  const bool isCompact = 4 * product.depth * std::abs(product.b.row) <= machine_.level1Bytes;
  if (product.b.column == 1 && (part.rows <= simd_.tileRows || isCompact)) return Access::InPlace;
  // A dot product ends in a sum across the lanes, which only a long one pays for.
  const bool isLong = product.depth >= 24 * part.rows;
  return product.b.row == 1 && part.rows <= kFewRows && isLong ? Access::Dots : Access::Repacked;
}

void Gemm::run(const Product& product, const Part& part, Scratch scratch) const {
  const Access access = chooseAccess(product, part);
  const bool sumsInResult = epilogue_.sumsFitIn(product.result);
  int64_t width = part.columns;
  if (access == Access::Repacked) width = kRepackedColumns;
  if (access == Access::InPlace && part.rows > 1) width = kStreamedColumns;
  if (!sumsInResult) width = kChunkColumns;
  // Unless b's packing is to be shared, a block of rows is finished before the next is begun.
  const int64_t height =
      access == Access::Repacked && sumsInResult
          ? part.rows
          : evenPart(part.rows, blockRows(passWords(product.depth)), simd_.tileRows);
  for (int64_t row = 0; row < part.rows; row += height) {
    for (int64_t column = 0; column < part.columns; column += width) {
      runColumns(product,
                 {part.row + row, std::min(height, part.rows - row), part.column + column,
                  std::min(width, part.columns - column)},
                 access, scratch);
    }
  }
}

void Gemm::runColumns(const Product& product, const Part& part, Access access,
                      Scratch scratch) const {
  const int64_t words = packer_.wordsIn(product.depth);
  const bool hasFewRows = part.rows <= kFewRows;
  int64_t step = passWords(product.depth);
  if (access == Access::Dots || (access == Access::Packed && hasFewRows))
    step = std::max<int64_t>(words, 1);
  if (access == Access::InPlace && hasFewRows && part.columns > 2 * kChunkColumns)
    step = kStreamedDepth;
  const int64_t height =
      hasFewRows ? part.rows : evenPart(part.rows, blockRows(step) + simd_.tileRows, 1);
  const bool sumsInResult = epilogue_.sumsFitIn(product.result);

  float* patches = scratch.take<float>(
      product.patches != nullptr ? height * paddedPitch(std::min(step, words) * packer_.perWord())
                                 : 0);
  float* left = scratch.take<float>(height * paddedPitch(packer_.leftWords(std::min(step, words))));
  float* right = scratch.take<float>(
      access == Access::Repacked ? std::min(step, words) * roundUp(part.columns, simd_.panelWidth)
                                 : 0);
  float* sums =
      sumsInResult ? nullptr : scratch.take<float>(part.rows * paddedPitch(kChunkColumns));
  // An empty depth still takes one pass, which writes the epilogue of zero.
  for (int64_t word = 0; word == 0 || word < words; word += step) {
    for (int64_t row = 0; row < part.rows; row += height) {
      const Part rows = {part.row + row, std::min(height, part.rows - row), part.column,
                         part.columns};
      multiplyRows(product,
                   {access, rows, word, std::min(step, words - word), word + step >= words,
                    row == 0, height < part.rows, patches, left, right,
                    sumsInResult ? nullptr : sums + row * paddedPitch(kChunkColumns), scratch});
    }
  }
}

void Gemm::readLeft(const Product& product, const Pass& pass, Block& block) const {
  const int64_t rows = pass.part.rows;
  const int64_t k = pass.word * packer_.perWord();
  const int64_t depth = std::min(pass.words * packer_.perWord(), product.depth - k);
  Plane a = offset(product.a, aWidth_, pass.part.row, k);
  if (product.patches != nullptr) {
    a = rowMajorPlane(pass.patches, paddedPitch(depth));
    product.patches->read(a, pass.part.row, rows, k, depth);
  }
  // Rows that lie a multiple of 2 KiB apart crowd into a few cache sets. That matters if they are
  // reread.
  const bool isCrowded =
      a.row * aWidth_ % 2048 == 0 && rows > kFewRows && pass.part.columns > kChunkColumns;
  if (packer_.readsInPlace(a, depth) && !isCrowded) {
    block.a = floatsOf(a);
    block.aRow = a.row * aWidth_ / 4;
    return;
  }
  block.a = pass.left;
  block.aRow = paddedPitch(packer_.leftWords(pass.words));
  packer_.packLeft(pass.left, block.aRow, a, rows, depth);
}

// For the block's columns, which start `done` into the pass's.
void Gemm::readRight(const Product& product, const Pass& pass, int64_t done, Block& block) const {
  const int64_t panel = simd_.panelWidth;
  const int64_t column = pass.part.column + done;
  const int64_t k = pass.word * packer_.perWord();
  block.bRow = panel;
  if (pass.access == Access::Packed) {
    const int64_t words = packer_.wordsIn(product.depth);
    const auto panelAt = [&](int64_t word, int64_t first) {
      return product.packed + first * words + word * panel;
    };
    block.bPanel = panel * words;
    block.b = panelAt(pass.word, column);
    if (product.runs != nullptr) block.runs = product.runs + column / panel;
    if (!product.packedIsCold) return;
    const bool endsPass = done + block.columns == pass.part.columns;
    block.ahead = endsPass && !pass.isLast
                      ? panelAt(pass.word + pass.words, pass.part.column)
                      : panelAt(endsPass ? 0 : pass.word, column + block.columns);
  } else if (pass.access == Access::Repacked) {
    float* packed = pass.right + (pass.keepsPacked ? done * pass.words : 0);
    if (pass.mustPack) {
      packer_.packRight(packed, offset(product.b, bWidth_, k, column),
                        std::min(pass.words * packer_.perWord(), product.depth - k), block.columns);
    }
    block.bPanel = panel * pass.words;
    block.b = packed;
    block.ahead = pass.mustPack ? nullptr : packed + block.columns * pass.words;
  } else {
    block.bPanel = panel;
    block.bRow = pass.access == Access::Dots ? product.b.column : product.b.row;
    block.b = floatsOf(offset(product.b, bWidth_, k, column));
  }
}

void Gemm::multiplyRows(const Product& product, const Pass& pass) const {
  const Part& part = pass.part;
  Block block = {.rows = part.rows, .depth = pass.words, .accumulate = pass.word > 0};
  readLeft(product, pass, block);

  const int64_t chunk =
      pass.access == Access::Repacked || part.rows > kFewRows ? kChunkColumns : part.columns;
  for (int64_t done = 0; done < part.columns; done += chunk) {
    const int64_t column = part.column + done;
    block.columns = std::min(chunk, part.columns - done);
    readRight(product, pass, done, block);
    const Plane sums = pass.sums != nullptr ? rowMajorPlane(pass.sums, paddedPitch(kChunkColumns))
                                            : offset(product.result, 4, part.row, column);
    block.c = floatsOf(sums);
    block.cRow = sums.row;
    const Finish finish = epilogue_.finishAt(product.extras, part.row, column);
    block.finish = pass.isLast ? &finish : nullptr;

    (pass.access == Access::Dots ? simd_.multiplyByDots
                                 : simd_.multiply[static_cast<int>(packer_.words())])(block);
    if (pass.isLast)
      epilogue_.complete(product.result, sums, product.extras, part.row, column, part.rows,
                         block.columns, pass.scratch);
  }
}

}  // namespace mir::cpu
