#pragma once

#include <memory>
#include <span>

#include "instruction_sets/instruction_set.h"

namespace mir::cpu {

class FormulaRunner;

/// Runs a formula from bytes to bytes in one pass, without its floats in memory.
class ByteShortcut {
 public:
  virtual ~ByteShortcut() = default;

  /// Does nothing, and returns false, unless the rows are contiguous.
  virtual bool tryRun(const Plane& out, std::span<const Plane> operands, int64_t rows,
                      int64_t columns) const = 0;
};

/// A table for any function of one byte, which `general` fills, a plain function of two, or a
/// quantised Add. Otherwise null.
std::shared_ptr<const ByteShortcut> findByteShortcut(const InstructionSet& isa,
                                                     const Formula& formula,
                                                     const FormulaRunner& general);

}  // namespace mir::cpu
