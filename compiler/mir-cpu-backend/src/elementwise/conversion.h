#pragma once

#include <optional>

#include "instruction_sets/instruction_set.h"

namespace mir::cpu {

/// The type in which elements of `type` are computed: f32, f64, i32, i64 or u64. Nothing for a type
/// that this backend leaves to the interpreter.
std::optional<ElementType> laneOf(ElementType type);

/// Copies a plane while casting it. One side must be a lane type unless the two are the same, or an
/// 8-bit integer widens to i16. Any strides will do.
class Conversion {
 public:
  Conversion() = default;
  Conversion(const InstructionSet& isa, ElementType from, ElementType to);

  void operator()(const Plane& out, const Plane& in, int64_t rows, int64_t columns) const;

 private:
  void copyColumns(const Plane& out, const Plane& in, int64_t rows, int64_t columns) const;
  MapFunction stridedLoop(const Plane& out, const Plane& in) const;

  MapFunction strided_ = nullptr;
  MapFunction contiguous_ = nullptr;
  int64_t fromWidth_ = 0;
  int64_t toWidth_ = 0;
  decltype(InstructionSet::transpose) transpose_ = nullptr;
  const Interleaving* interleaving_ = nullptr;
};

}  // namespace mir::cpu
