// A block of a stays in the second-level cache while b streams past it, one panel at a time. This
// is the classic blocking with the operands' roles exchanged: weights are usually read from memory
// exactly once, in the order in which they were packed, and activations are not packed at all.

#include "gemm/gemm.h"

namespace mir::cpu {
namespace {

// The most steps of depth in one pass. Deeper passes save loads and stores of the sums, but leave
// room for fewer rows, and longer sums round more.
constexpr int64_t kDeepestPass = 512;
// Few rows read b in one pass, unless it is too small for that to matter. Short passes then round
// less, which counts where one row scales a whole picture, as in squeeze-and-excite.
constexpr int64_t kSmallRightBytes = 256 << 10;
constexpr int64_t kShortPass = 128;
// The most columns of b that are held packed for later rows to reuse.
constexpr int64_t kRepackedColumns = 2048;
// Up to this many rows, a product mostly waits for b, and so is blocked for reading b once.
constexpr int64_t kFewRows = 12;
// With several rows, the sums of this many columns stay in cache while b streams past.
constexpr int64_t kStreamedColumns = 1024;
// A dot product ends in a sum across the lanes, which takes this much depth for each row to pay
// for.
constexpr int64_t kLeastDepthOfDots = 24;
// Rows that lie a multiple of this apart crowd into a few cache sets.
constexpr int64_t kCrowdingPitch = 2048;
// The columns of a chunk are packed, multiplied and finished together, while they are in cache.
constexpr int64_t kChunkPitch = paddedPitchInBytes(kChunkColumns * kSumBytes);

}  // namespace

// One worker's scratch memory.
struct Gemm::Buffers {
  std::byte* patches;  // a, as it is gathered.
  std::byte* left;     // a, as it is converted.
  std::byte* right;    // b, as it is repacked.
  std::byte* sums;     // Null if the result holds them.
  Scratch rest;
};

// One block of rows against one range of the depth.
struct Gemm::Pass {
  Access access;
  Part part;
  int64_t firstStep;
  int64_t steps;
  bool isLast;
  int64_t rowsAbove;  // Those of the earlier blocks that have read this range of b.
  bool isOnlyBlock;
};

Gemm::Gemm(const Machine& machine, const Microkernel& microkernel, ElementType a, ElementType b,
           Epilogue epilogue)
    : machine_(machine),
      microkernel_(microkernel),
      packer_(machine.isa, microkernel, a, b),
      aWidth_(widthOf(a)),
      bWidth_(widthOf(b)),
      // A panel takes at most an eighth of the cache.
      deepestPass_(std::min(
          kDeepestPass, machine.level2Bytes / 8 / packer_.rightBytes(1, microkernel.panelWidth))),
      blockRows_(rowsFitting(deepestPass_)),
      epilogue_(std::move(epilogue)) {}

int64_t Gemm::stepsPerPass(int64_t depth) const {
  const int64_t steps = std::max<int64_t>(packer_.stepsIn(depth), 1);
  return evenPart(steps, deepestPass_);
}

int64_t Gemm::stepsPerPass(const Product& product, const Part& part, Access access) const {
  const bool hasFewRows = part.rows <= kFewRows;
  const int64_t allSteps = std::max<int64_t>(packer_.stepsIn(product.depth), 1);
  if (access == Access::Dots) return allSteps;
  if (access == Access::Packed && hasFewRows) {
    const bool isSmall = packer_.rightBytes(allSteps, product.columns) <= kSmallRightBytes;
    return isSmall ? evenPart(allSteps, kShortPass) : allSteps;
  }
  if (access == Access::InPlace && hasFewRows && part.columns > 2 * kChunkColumns)
    return kStreamedDepth;
  return stepsPerPass(product.depth);
}

// A block of a takes half of the cache.
int64_t Gemm::rowsFitting(int64_t steps) const {
  return std::max(machine_.level2Bytes / 2 / packer_.leftBytes(steps), kFewRows);
}

int64_t Gemm::blockRows(int64_t steps) const {
  return steps <= deepestPass_ ? blockRows_ : rowsFitting(steps);
}

int64_t Gemm::patchPitch(int64_t depth) const { return paddedPitchInBytes(depth * aWidth_); }
int64_t Gemm::leftPitch(int64_t steps) const {
  return paddedPitchInBytes(packer_.leftBytes(steps));
}

int64_t Gemm::depthOf(const Product& product, const Pass& pass) const {
  const int64_t depthStep = microkernel_.depthStep;
  return std::min(pass.steps * depthStep, product.depth - pass.firstStep * depthStep);
}

size_t Gemm::scratchBytes(int64_t rows, int64_t columns, int64_t depth, bool isPacked) const {
  const int64_t steps = stepsPerPass(depth);
  const int64_t height = std::min(rows, blockRows(steps) + microkernel_.tileRows);
  // Patches may be gathered and then converted.
  const auto bytesForLeft = [&](int64_t leftRows, int64_t leftSteps) {
    return Scratch::bytesFor(leftRows * patchPitch(leftSteps * microkernel_.depthStep)) +
           Scratch::bytesFor(leftRows * leftPitch(leftSteps));
  };
  // With few rows, a pass may take the whole depth.
  const size_t left = std::max(bytesForLeft(height, steps),
                               bytesForLeft(std::min(rows, kFewRows), packer_.stepsIn(depth)));
  const int64_t repacked = roundUp(std::min(columns, kRepackedColumns), microkernel_.panelWidth);
  const size_t right = isPacked ? 0 : Scratch::bytesFor(packer_.rightBytes(steps, repacked));
  const size_t sums = Scratch::bytesFor(height * kChunkPitch);
  return left + right + sums + epilogue_.scratchBytes();
}

// Passes are deepest where the depth is a multiple of the deepest.
size_t Gemm::scratchBytesUpTo(int64_t rows, int64_t columns, int64_t depth) const {
  const int64_t deepest = deepestPass_ * microkernel_.depthStep;
  return scratchBytes(rows, columns, depth > deepest ? roundUp(depth, deepest) : depth,
                      /*isPacked=*/false);
}

Gemm::Access Gemm::chooseAccess(const Product& product, const Part& part) const {
  if (product.packed.panels != nullptr) return Access::Packed;
  if (!packer_.readsPlainRight()) return Access::Repacked;
  const Plane& b = product.b;
  const bool isReadOnce = part.rows <= microkernel_.tileRows;
  const bool isCompact = product.depth * std::abs(b.row) * bWidth_ <= machine_.level1Bytes;
  if (b.column == 1 && (isReadOnce || isCompact)) return Access::InPlace;
  const bool isDeep = product.depth >= kLeastDepthOfDots * part.rows;
  if (b.row == 1 && part.rows <= kFewRows && isDeep) return Access::Dots;
  return Access::Repacked;
}

// A recurrent layer reads one b on every step. If that doesn't quite fit in the cache, the columns
// that were read last are those still there, so every other step starts with them.
bool Gemm::readsBackward(const Product& product, const Part& part) const {
  const int64_t bytes = packer_.rightBytes(packer_.stepsIn(product.depth), part.columns);
  const bool nearlyFits = bytes > machine_.level2Bytes / 2 && bytes <= 4 * machine_.level2Bytes;
  if (part.rows > kFewRows || !nearlyFits) return false;
  thread_local const std::byte* lastReadForward = nullptr;
  const std::byte* panels =
      product.packed.panels + packer_.rightBytes(packer_.stepsIn(product.depth), part.column);
  const bool isBackward = panels == lastReadForward;
  lastReadForward = isBackward ? nullptr : panels;
  return isBackward;
}

void Gemm::run(const Product& product, const Part& part, Scratch scratch) const {
  const Access access = chooseAccess(product, part);
  const bool sumsInResult = epilogue_.sumsFitIn(product.result);
  int64_t width = part.columns;
  if (access == Access::Repacked) width = kRepackedColumns;
  if (access == Access::InPlace && part.rows > 1) width = kStreamedColumns;
  if (!sumsInResult) width = kChunkColumns;
  // Unless b's packing is to be shared, a block of rows is finished before the next is begun.
  const bool sharesPacking = access == Access::Repacked && sumsInResult;
  int64_t height = part.rows;
  if (!sharesPacking)
    height = evenPart(part.rows, blockRows(stepsPerPass(product.depth)), microkernel_.tileRows);

  const bool isBackward = access == Access::Packed && readsBackward(product, part);
  if (isBackward) width = kChunkColumns;
  const int64_t lastColumn = roundUp(part.columns, kChunkColumns) - kChunkColumns;

  for (int64_t row = 0; row < part.rows; row += height) {
    for (int64_t done = 0; done < part.columns; done += width) {
      const int64_t column = isBackward ? lastColumn - done : done;
      const Part piece = {.row = part.row + row,
                          .rows = std::min(height, part.rows - row),
                          .column = part.column + column,
                          .columns = std::min(width, part.columns - column)};
      runPasses(product, piece, access, scratch);
    }
  }
}

void Gemm::runPasses(const Product& product, const Part& part, Access access,
                     Scratch scratch) const {
  const int64_t allSteps = packer_.stepsIn(product.depth);
  const int64_t stride = stepsPerPass(product, part, access);
  const int64_t mostSteps = std::min(stride, allSteps);
  int64_t height = part.rows;
  if (part.rows > kFewRows) height = evenPart(part.rows, blockRows(stride) + microkernel_.tileRows);

  std::byte* patches = nullptr;
  if (product.patches != nullptr)
    patches = scratch.take(height * patchPitch(mostSteps * microkernel_.depthStep));
  std::byte* left = scratch.take(height * leftPitch(mostSteps));
  std::byte* right = nullptr;
  if (access == Access::Repacked)
    right =
        scratch.take(packer_.rightBytes(mostSteps, roundUp(part.columns, microkernel_.panelWidth)));
  std::byte* sums = nullptr;
  if (!epilogue_.sumsFitIn(product.result)) sums = scratch.take(part.rows * kChunkPitch);
  const Buffers buffers = {
      .patches = patches, .left = left, .right = right, .sums = sums, .rest = scratch};

  // An empty depth still takes one pass, which writes the epilogue of zero.
  for (int64_t step = 0; step == 0 || step < allSteps; step += stride) {
    for (int64_t row = 0; row < part.rows; row += height) {
      Part rows = part;
      rows.row += row;
      rows.rows = std::min(height, part.rows - row);
      const Pass pass = {.access = access,
                         .part = rows,
                         .firstStep = step,
                         .steps = std::min(stride, allSteps - step),
                         .isLast = step + stride >= allSteps,
                         .rowsAbove = row,
                         .isOnlyBlock = height >= part.rows};
      runPass(product, pass, buffers);
    }
  }
}

void Gemm::runPass(const Product& product, const Pass& pass, const Buffers& buffers) const {
  const Part& part = pass.part;
  Block block = {.rows = part.rows, .steps = pass.steps, .accumulate = pass.firstStep > 0};
  readLeft(product, pass, buffers, block);
  const auto multiply =
      pass.access == Access::Dots ? microkernel_.multiplyByDots : microkernel_.multiply;

  const bool goesInChunks = pass.access == Access::Repacked || part.rows > kFewRows;
  const int64_t chunk = goesInChunks ? kChunkColumns : part.columns;
  for (int64_t done = 0; done < part.columns; done += chunk) {
    const int64_t column = part.column + done;
    block.columns = std::min(chunk, part.columns - done);
    if (pass.access == Access::Packed) {
      readPackedRight(product, pass, done, block);
    } else if (pass.access == Access::Repacked) {
      repackRight(product, pass, done, buffers.right, block);
    } else {
      readPlainRight(product, pass, done, block);
    }

    const Plane sums =
        buffers.sums != nullptr
            ? rowMajorPlane(buffers.sums + pass.rowsAbove * kChunkPitch, kChunkPitch / kSumBytes)
            : offset(product.result, kSumBytes, part.row, column);
    block.c = sums.data;
    block.cPitch = sums.row * kSumBytes;
    const Finish finish = epilogue_.finishAt(product.extras, part.row, column);
    block.finish = pass.isLast ? &finish : nullptr;
    multiply(block);
    if (!pass.isLast) continue;
    const Part finished = {
        .row = part.row, .rows = part.rows, .column = column, .columns = block.columns};
    epilogue_.complete(product.result, sums, product.extras, finished, buffers.rest);
  }
}

void Gemm::readLeft(const Product& product, const Pass& pass, const Buffers& buffers,
                    Block& block) const {
  const Part& part = pass.part;
  const int64_t k = pass.firstStep * microkernel_.depthStep;
  const int64_t depth = depthOf(product, pass);
  Plane a = offset(product.a, aWidth_, part.row, k);
  if (product.patches != nullptr) {
    a = rowMajorPlane(buffers.patches, patchPitch(depth) / aWidth_);
    product.patches->read(a, part.row, part.rows, k, depth);
  }
  const bool isReread = part.rows > kFewRows && part.columns > kChunkColumns;
  const bool isCrowded = isReread && a.row * aWidth_ % kCrowdingPitch == 0;
  if (packer_.readsLeftInPlace(a, depth) && !isCrowded) {
    block.a = a.data;
    block.aPitch = a.row * aWidth_;
    return;
  }
  block.a = buffers.left;
  block.aPitch = leftPitch(pass.steps);
  packer_.packLeft(buffers.left, block.aPitch, a, part.rows, depth);
}

// Each of these three is for the block's columns, which start `done` into the pass's.

void Gemm::readPackedRight(const Product& product, const Pass& pass, int64_t done,
                           Block& block) const {
  const int64_t panelWidth = microkernel_.panelWidth;
  const int64_t allSteps =
      product.packed.steps > 0 ? product.packed.steps : packer_.stepsIn(product.depth);
  const auto lineAt = [&](int64_t step, int64_t column) {
    return product.packed.panels + packer_.rightBytes(allSteps, column) +
           packer_.rightBytes(step, panelWidth);
  };
  const int64_t column = pass.part.column + done;
  block.b = lineAt(pass.firstStep, column);
  block.bPitch = packer_.rightBytes(1, panelWidth);
  block.panelPitch = packer_.rightBytes(allSteps, panelWidth);
  if (!product.packed.isCold) return;

  const bool endsPass = done + block.columns == pass.part.columns;
  if (!endsPass) {
    block.ahead = lineAt(pass.firstStep, column + block.columns);
  } else if (!pass.isLast) {
    block.ahead = lineAt(pass.firstStep + pass.steps, pass.part.column);
  } else {
    block.ahead = lineAt(0, column + block.columns);
  }
}

void Gemm::repackRight(const Product& product, const Pass& pass, int64_t done, std::byte* buffer,
                       Block& block) const {
  // If no later block of rows will read a chunk, the next chunk takes its place.
  std::byte* panels = pass.isOnlyBlock ? buffer : buffer + packer_.rightBytes(pass.steps, done);
  const bool isFirstBlock = pass.rowsAbove == 0;
  if (isFirstBlock) {
    const int64_t k = pass.firstStep * microkernel_.depthStep;
    const Plane b = offset(product.b, bWidth_, k, pass.part.column + done);
    packer_.packRight(panels, b, depthOf(product, pass), block.columns);
  }
  block.b = panels;
  block.bPitch = packer_.rightBytes(1, microkernel_.panelWidth);
  block.panelPitch = packer_.rightBytes(pass.steps, microkernel_.panelWidth);
  block.ahead = isFirstBlock ? nullptr : panels + packer_.rightBytes(pass.steps, block.columns);
}

void Gemm::readPlainRight(const Product& product, const Pass& pass, int64_t done,
                          Block& block) const {
  const Plane& b = product.b;
  block.b = offset(b, bWidth_, pass.firstStep, pass.part.column + done).data;
  block.bPitch = (pass.access == Access::Dots ? b.column : b.row) * bWidth_;
  block.panelPitch = microkernel_.panelWidth * bWidth_;
}

}  // namespace mir::cpu
