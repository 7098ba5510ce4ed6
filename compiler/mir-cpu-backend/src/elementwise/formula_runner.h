#pragma once

#include <span>
#include <vector>

#include "elementwise/byte_shortcuts.h"
#include "elementwise/conversion.h"
#include "machine.h"

namespace mir::cpu {

/// Runs a Formula over a plane, one function at a time over blocks that stay in the first-level
/// cache. Operands that need no conversion are read where they lie, so there is little to gain
/// from generating machine code.
class FormulaRunner {
 public:
  static bool supports(const InstructionSet& isa, const Formula& formula);

  /// An empty formula copies operand 0, which has the type `result`. If operand 0 is a kernel's raw
  /// result, it lies in memory in its lane type, not yet rounded.
  FormulaRunner(const InstructionSet& isa, const Formula& formula, ElementType result,
                bool firstIsRaw);

  size_t scratchBytes() const;

  /// `out` may be an operand, if its elements are as wide. Any strides will do.
  void run(const Plane& out, std::span<const Plane> operands, int64_t rows, int64_t columns,
           Scratch scratch) const;

 private:
  // Each action defines the value with its own number.
  struct Action {
    enum class Kind : uint8_t { Load, Literal, Convert, Call };

    Kind kind;
    ElementType type;
    std::vector<int> arguments = {};
    int operand = 0;
    int64_t operandWidth = 0;
    bool mayReadInPlace = false;
    int64_t literal = 0;
    Conversion conversion = {};
    MapFunction function = nullptr;
    int slot = 0;
  };

  int append(Action action);
  int converted(int value, ElementType to);
  int rounded(int value, ElementType type);
  int literal(Scalar value, ElementType type);
  int compile(const Instruction& instruction, std::span<const Instruction> code,
              std::span<const int> values, bool firstIsRaw);
  void assignSlots();
  void runBlock(const Plane& out, std::span<const Plane> operands, int64_t row, int64_t column,
                int64_t rows, int64_t columns, std::byte* slots) const;

  const InstructionSet& isa_;
  std::vector<Action> actions_;
  std::shared_ptr<const ByteShortcut> shortcut_;
  Conversion store_;
  int64_t resultWidth_;
  bool mayWriteInPlace_ = false;
  bool isCopy_ = false;
  int slotCount_ = 0;
};

}  // namespace mir::cpu
