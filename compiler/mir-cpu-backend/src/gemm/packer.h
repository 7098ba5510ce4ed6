#pragma once

#include <string>

#include "elementwise/conversion.h"

namespace mir::cpu {

/// Converts the operands of a product into what one microkernel reads.
class Packer {
 public:
  Packer(const InstructionSet& isa, const Microkernel& microkernel, ElementType a, ElementType b);

  const Microkernel& microkernel() const { return microkernel_; }
  /// It shifts, because small products would feel a division.
  int64_t stepsIn(int64_t depth) const {
    return (depth + microkernel_.depthStep - 1) >> stepShift_;
  }

  /// Of one row of a.
  int64_t leftBytes(int64_t steps) const { return steps * leftStepBytes_; }
  bool convertsLeft() const { return aType_ != microkernel_.left; }
  /// Whether the microkernel can read these rows where they lie.
  bool readsLeftInPlace(const Plane& a, int64_t depth) const;
  /// Copies a into rows that lie `pitch` bytes apart. The last step is filled up with zeros.
  void packLeft(std::byte* to, int64_t pitch, const Plane& a, int64_t rows, int64_t depth) const;

  /// Of this many columns of b, which must be whole panels.
  int64_t rightBytes(int64_t steps, int64_t columns) const {
    return steps * columns * rightStepBytes_;
  }
  /// Of a whole b.
  int64_t packedBytes(int64_t depth, int64_t columns) const;
  /// Whether the microkernel can read a row-major b where it lies.
  bool readsPlainRight() const {
    return microkernel_.packing == Packing::Optional && bType_ == microkernel_.right;
  }
  /// Arranges b as panels. The last step is filled up with zeros.
  void packRight(std::byte* panels, const Plane& b, int64_t depth, int64_t columns) const;
  /// Tells the results of packRight apart.
  std::string layout() const;

 private:
  bool fillsLastStep(int64_t depth) const { return (depth & (microkernel_.depthStep - 1)) == 0; }
  void packPanel(std::byte* panel, const Plane& b, int64_t depth, int64_t columns) const;

  const Microkernel& microkernel_;
  ElementType aType_;
  ElementType bType_;
  int64_t bWidth_;
  int64_t leftWidth_;
  int64_t rightWidth_;
  int stepShift_;
  int64_t leftStepBytes_;
  int64_t rightStepBytes_;
  Conversion convertA_;
  Conversion convertB_;
};

}  // namespace mir::cpu
