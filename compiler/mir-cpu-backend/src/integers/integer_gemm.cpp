#include "integers/integer_gemm.h"

#include <climits>

#include "integers/byte_runs.h"

namespace mir::cpu {
namespace {

// Whether they are the zero points of symmetric weights, which need no correction.
bool areAllMidway(std::span<const uint8_t> zeroPoints) {
  return zeroPoints[0] == kSignBit &&
         std::equal(zeroPoints.begin() + 1, zeroPoints.end(), zeroPoints.begin());
}

}  // namespace

ColumnParts::ColumnParts(const Machine& machine, int64_t blocks, int64_t columns, double work)
    : columns_(columns) {
  // Each part prepares its rows again, so they are cut only if the blocks don't share out evenly.
  constexpr int64_t kBlocksToEvenOut = 4;
  const int64_t threads = machine.pool.threads();
  const bool isUneven = blocks % threads != 0 && blocks < kBlocksToEvenOut * threads;
  const int64_t parts = isUneven ? std::min(threads, machine.tasksFor(work)) : 1;
  width_ = roundUp(ceilDivide(columns, parts), kSlabColumns);
}

double workOfIntegerLayer(int64_t rows, int64_t columns, int64_t depth) {
  // Few rows take as long as several, because they wait for memory.
  constexpr int64_t kRowsOfMemory = 2;
  constexpr int64_t kDepthOfFinish = 24;
  constexpr double kSpeedOverFloats = 2.5;
  const auto elements = static_cast<double>(std::max(rows, kRowsOfMemory) * columns);
  return elements * static_cast<double>(depth + kDepthOfFinish) / kSpeedOverFloats;
}

int64_t rowsPerBlock(const Machine& machine, int64_t rows, int64_t depth, double work) {
  constexpr int64_t kMostRows = 512;
  constexpr int64_t kFewestRows = 6;
  // Fewer would wait for the weights, which each block reads once.
  constexpr int64_t kRowsToShareWeights = 98;
  const int64_t fitting = machine.level2Bytes / 2 / std::max<int64_t>(depth, 1);
  const int64_t share = std::max(ceilDivide(rows, machine.tasksFor(work)), kRowsToShareWeights);
  return std::min(std::clamp(fitting, kFewestRows, kMostRows), share);
}

// The rows as the microkernel reads them.
struct IntegerGemm::Left {
  const std::byte* data;
  // In that form. Null if they are all 0.
  const int32_t* zeroPoints = nullptr;
  // If they are clamped to windows.
  const Excess* excesses = nullptr;
  const int32_t* firstExcessOfRow = nullptr;
};

struct IntegerGemm::Slab {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  int32_t* sums;
  int64_t pitch;
};

size_t IntegerGemm::scratchBytes(int64_t rows, int64_t inputBytes) const {
  size_t bytes = Scratch::bytesFor<int16_t>(inputBytes + kInputSlack);
  if (layout_.hasRuns()) {
    bytes += Scratch::bytesFor(inputBytes / CHAR_BIT + kInputSlack) +
             Scratch::bytesFor<Excess>(rows * layout_.depth()) +
             Scratch::bytesFor<int32_t>(rows + 1);
  }
  return bytes + 2 * Scratch::bytesFor<int32_t>(rows) + Scratch::bytesFor(layout_.columns()) +
         Scratch::bytesFor<int32_t>(layout_.columns()) + Scratch::bytesFor<int32_t>(kSlabElements) +
         epilogue_.scratchBytes();
}

IntegerGemm::Left IntegerGemm::prepare(const ByteRows& rows, bool needsWindow,
                                       Scratch& scratch) const {
  const int64_t count = std::ssize(rows.rowStarts);
  auto* zeroPoints = scratch.take<int32_t>(count);
  Left left = {.data = reinterpret_cast<const std::byte*>(rows.data)};
  const ElementType type = layout_.microkernel().left;
  if (needsWindow) {
    clampToWindows(rows, left, scratch);
  } else if (type == ElementType::I8) {
    auto* flipped = scratch.take<uint8_t>(rows.bytes + kInputSlack);
    isa_.integers.flipSigns(flipped, rows.data, rows.bytes);
    left.data = reinterpret_cast<const std::byte*>(flipped);
  } else if (type == ElementType::I16) {
    auto* widened = scratch.take<int16_t>(rows.bytes + kInputSlack);
    isa_.integers.widen(widened, rows.data, rows.bytes, 0);
    left.data = reinterpret_cast<const std::byte*>(widened);
  }
  for (int64_t i = 0; i < count; ++i) {
    const int32_t given = rows.zeroPoints[i];
    zeroPoints[i] = given - (needsWindow ? windowStartFor(given) : flipOf(type));
    if (zeroPoints[i] != 0) left.zeroPoints = zeroPoints;
  }
  return left;
}

void IntegerGemm::clampToWindows(const ByteRows& rows, Left& left, Scratch& scratch) const {
  const int64_t count = std::ssize(rows.rowStarts);
  auto* clamped = scratch.take<uint8_t>(rows.bytes + kInputSlack);
  auto* outside = scratch.take<uint8_t>(rows.bytes / CHAR_BIT + kInputSlack);
  // Neighbouring rows with one zero point are clamped together.
  for (int64_t first = 0, last = 0; first < count; first = last) {
    while (last < count && rows.zeroPoints[last] == rows.zeroPoints[first]) ++last;
    const int64_t start = rows.rowStarts[first];
    const int64_t end = last < count ? rows.rowStarts[last] : rows.bytes;
    isa_.integers.clampToWindow(clamped + start, outside + start / CHAR_BIT, rows.data + start,
                                end - start, windowStartFor(rows.zeroPoints[first]));
  }

  auto* excesses = scratch.take<Excess>(count * layout_.depth());
  auto* firstOfRow = scratch.take<int32_t>(count + 1);
  firstOfRow[0] = 0;
  Excess* end = excesses;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t segment = 0; segment < layout_.segments(); ++segment) {
      end = listExcesses(end, layout_,
                         {.given = rows.data,
                          .outside = outside,
                          .first = rows.rowStarts[i] + rows.segmentStarts[segment],
                          .segment = segment,
                          .windowStart = windowStartFor(rows.zeroPoints[i])});
    }
    firstOfRow[i + 1] = static_cast<int32_t>(end - excesses);
  }
  left = {.data = reinterpret_cast<const std::byte*>(clamped),
          .excesses = excesses,
          .firstExcessOfRow = firstOfRow};
}

// Of each row's elements, less its zero point.
const int32_t* IntegerGemm::sumRows(const ByteRows& rows, Scratch& scratch) const {
  auto* sums = scratch.take<int32_t>(std::ssize(rows.rowStarts));
  for (size_t i = 0; i < rows.rowStarts.size(); ++i) {
    int64_t sum = -layout_.depth() * rows.zeroPoints[i];
    for (const int64_t start : rows.segmentStarts)
      sum += isa_.integers.sum(rows.data + rows.rowStarts[i] + start, layout_.segmentDepth());
    sums[i] = static_cast<int32_t>(sum);
  }
  return sums;
}

// The weights are read in the order in which they lie, and each call fetches those of the next.
void IntegerGemm::multiply(const ByteRows& rows, const Left& left,
                           const PanelLayout::Parts& weights, const Slab& slab) const {
  const Microkernel& microkernel = layout_.microkernel();
  const int64_t columns = roundUp(slab.columns, isa_.lanes);
  const int64_t width = layout_.segments() == 1 ? columns : microkernel.panelWidth;
  const int64_t leftWidth = widthOf(microkernel.left);
  Block block = {.b = weights.panels + slab.column / microkernel.panelWidth * layout_.panelBytes(),
                 .bPitch = layout_.lineBytes(),
                 .panelPitch = layout_.panelBytes(),
                 .cPitch = slab.pitch * kSumBytes,
                 .rows = slab.rows,
                 .steps = layout_.segmentSteps(),
                 .rowStarts = rows.rowStarts.data() + slab.row,
                 .runSteps = weights.runs->steps};
  const int64_t bytesPerCall = ceilDivide(width, microkernel.panelWidth) * layout_.segmentBytes();
  for (int64_t done = 0; done < columns; done += width) {
    block.c = reinterpret_cast<std::byte*>(slab.sums + done);
    block.columns = std::min(width, columns - done);
    block.accumulate = false;
    for (const int64_t start : rows.segmentStarts) {
      block.a = left.data + start * leftWidth;
      block.ahead = block.b + bytesPerCall;
      microkernel.multiply(block);
      block.b = block.ahead;
      block.accumulate = true;
    }
  }
}

void IntegerGemm::addWhatRunsLeftOut(const ByteRows& rows, const Left& left,
                                     const PanelLayout::Parts& weights, const Slab& slab) const {
  const int64_t width = layout_.microkernel().panelWidth;
  const int64_t firstPanel = slab.column / width;
  const int64_t panels = ceilDivide(slab.columns, width);
  if (left.excesses != nullptr) {
    isa_.integers.addExcesses({.excesses = left.excesses,
                               .firstOfRow = left.firstExcessOfRow + slab.row,
                               .panels = weights.panels + firstPanel * layout_.panelBytes(),
                               .panelPitch = layout_.panelBytes(),
                               .sums = slab.sums,
                               .sumPitch = slab.pitch,
                               .rows = slab.rows,
                               .columns = panels * width});
  }
  const int64_t* rowStarts = rows.rowStarts.data() + slab.row;
  std::array<int, kSlabRows> windowStarts;
  const int32_t* firsts = weights.firstOutlierOfPanel + firstPanel;
  if (firsts[panels] == firsts[0]) return;
  for (int64_t i = 0; i < slab.rows; ++i)
    windowStarts[i] = left.excesses != nullptr ? windowStartFor(rows.zeroPoints[slab.row + i]) : 0;
  const int64_t count = slab.rows;
  const int64_t pitch = slab.pitch;
  for (int64_t panel = 0; panel < panels; ++panel) {
    for (const Outlier outlier :
         weights.outliers.subspan(firsts[panel], firsts[panel + 1] - firsts[panel])) {
      const uint8_t* elements = rows.data + rows.segmentStarts[outlier.segment] + outlier.k;
      auto* sums = reinterpret_cast<uint32_t*>(slab.sums + panel * width + outlier.column);
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i)
        sums[i * pitch] += (elements[rowStarts[i]] - windowStarts[i]) * outlier.weight;
    }
  }
}

void IntegerGemm::run(const ByteRows& rows, const std::byte* packed, const IntegerTask& task,
                      Scratch scratch) const {
  const PanelLayout::Parts weights = layout_.partsOf(packed);
  const Left left = prepare(rows, weights.runs->needsWindow != 0, scratch);
  auto* weightZeroPoints = scratch.take<uint8_t>(task.columns);
  task.result.readWeightZeroPoints(weightZeroPoints, task.firstColumnOfMatrix + task.column,
                                   task.columns);
  const int32_t* rowSums = nullptr;
  auto* columnZeros = scratch.take<int32_t>(task.columns);
  if (!areAllMidway({weightZeroPoints, static_cast<size_t>(task.columns)})) {
    rowSums = sumRows(rows, scratch);
    for (int64_t j = 0; j < task.columns; ++j) columnZeros[j] = weightZeroPoints[j] - kSignBit;
  }

  const int64_t count = std::ssize(rows.rowStarts);
  const int64_t height = evenPart(count, kSlabRows, layout_.microkernel().tileRows);
  const int64_t width = height * kWidestSlab <= kSlabElements ? kWidestSlab : kSlabColumns;
  Slab slab = {.sums = scratch.take<int32_t>(kSlabElements), .pitch = width};
  for (int64_t done = 0; done < task.columns; done += width) {
    slab.column = task.column + done;
    slab.columns = std::min(width, task.columns - done);
    for (slab.row = 0; slab.row < count; slab.row += height) {
      slab.rows = std::min(height, count - slab.row);
      multiply(rows, left, weights, slab);
      if (layout_.hasRuns()) addWhatRunsLeftOut(rows, left, weights, slab);
      const IntegerFinish sums = {
          .sums = slab.sums,
          .sumPitch = slab.pitch,
          .rows = slab.rows,
          .columns = slab.columns,
          .rowZeros = left.zeroPoints != nullptr ? left.zeroPoints + slab.row : nullptr,
          .columnSums = weights.columnSums + slab.column,
          .rowSums = rowSums != nullptr ? rowSums + slab.row : nullptr,
          .columnZeros = columnZeros + done};
      epilogue_.finish(sums, task.result, task.firstRow + slab.row,
                       task.firstColumnOfMatrix + slab.column, scratch);
    }
  }
}

}  // namespace mir::cpu
