#include "gemm/packer.h"

#include <bit>
#include <cstring>

#include "loops/plane.h"
#include "mir/support/arithmetic.h"
#include "mir/support/format.h"

namespace mir::cpu {

Packer::Packer(const InstructionSet& isa, const Microkernel& microkernel, ElementType a,
               ElementType b)
    : microkernel_(microkernel),
      aType_(a),
      bType_(b),
      bWidth_(widthOf(b)),
      leftWidth_(widthOf(microkernel.left)),
      rightWidth_(widthOf(microkernel.right)),
      stepShift_(std::countr_zero<uint64_t>(microkernel.depthStep)),
      leftStepBytes_(microkernel.depthStep * leftWidth_),
      rightStepBytes_(microkernel.depthStep * rightWidth_),
      convertA_(isa, a, microkernel.left),
      convertB_(isa, b, microkernel.right) {}

bool Packer::readsLeftInPlace(const Plane& a, int64_t depth) const {
  if (convertsLeft() || a.column != 1 || !fillsLastStep(depth)) return false;
  // A microkernel loads whole words.
  constexpr int64_t kWordBytes = 4;
  return a.row * leftWidth_ % kWordBytes == 0 &&
         reinterpret_cast<uintptr_t>(a.data) % kWordBytes == 0;
}

void Packer::packLeft(std::byte* to, int64_t pitch, const Plane& a, int64_t rows,
                      int64_t depth) const {
  if (!fillsLastStep(depth)) {
    std::byte* lastStep = to + leftBytes(stepsIn(depth) - 1);
    for (int64_t row = 0; row < rows; ++row) std::memset(lastStep + row * pitch, 0, leftStepBytes_);
  }
  convertA_(rowMajorPlane(to, pitch / leftWidth_), a, rows, depth);
}

int64_t Packer::packedBytes(int64_t depth, int64_t columns) const {
  return rightBytes(stepsIn(depth), roundUp(columns, microkernel_.panelWidth));
}

void Packer::packRight(std::byte* panels, const Plane& b, int64_t depth, int64_t columns) const {
  if (readsPlainRight() && b.column == 1)
    return microkernel_.packRowMajor(panels, b.data, b.row * bWidth_, depth, columns);
  const int64_t width = microkernel_.panelWidth;
  for (int64_t column = 0; column < columns; column += width) {
    packPanel(panels + rightBytes(stepsIn(depth), column), offset(b, bWidth_, 0, column), depth,
              std::min(width, columns - column));
  }
}

// Row k of b becomes element k % depthStep of each column, in the line of step k / depthStep.
void Packer::packPanel(std::byte* panel, const Plane& b, int64_t depth, int64_t columns) const {
  const int64_t width = microkernel_.panelWidth;
  const int64_t depthStep = microkernel_.depthStep;
  if (!fillsLastStep(depth))
    std::memset(panel + rightBytes(stepsIn(depth) - 1, width), 0, rightBytes(1, width));
  for (int64_t element = 0; element < depthStep; ++element) {
    const Plane to = {
        .data = panel + element * rightWidth_, .row = depthStep * width, .column = depthStep};
    const Plane from = {
        .data = offset(b, bWidth_, element, 0).data, .row = depthStep * b.row, .column = b.column};
    convertB_(to, from, stepsIn(depth - element), columns);
  }
}

std::string Packer::layout() const {
  return fmt::format("{} panels of {} by {}", nameOf(microkernel_.right), microkernel_.panelWidth,
                     microkernel_.depthStep);
}

}  // namespace mir::cpu
