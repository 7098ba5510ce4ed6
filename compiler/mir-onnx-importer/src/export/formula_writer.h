#pragma once

#include <optional>
#include <span>
#include <vector>

#include "export/quantization.h"

namespace mir::onnx::exporting {

/// Spells a Formula as nodes. An operator with a bias or an activation of its own can absorb the
/// first calls of an epilogue: `next` shows them, and `absorb` moves past them.
class FormulaWriter {
 public:
  /// In an epilogue, operand 0 is null.
  FormulaWriter(Emitter& out, const Formula& formula, std::vector<Value> operands);
  /// The epilogue of an operation whose operands from `firstExtra` on belong to it.
  FormulaWriter(Emitter& out, const Formula& epilogue, const Operation& owner, size_t firstExtra);

  struct Call {
    int result;
    int other;  ///< The register of a commutative function's other argument.
  };
  /// The only reader of what has been computed so far, if it calls `function`.
  std::optional<Call> next(Function function) const;
  void absorb(const Call& call) { computed_ = call.result; }
  /// Absorbs `function` of an operand that varies only along `axis` of `shape`, and gives that
  /// operand as a vector. Empty if that isn't what comes next.
  Name absorbVector(Function function, const Shape& shape, size_t axis);

  const Instruction& instruction(int index) const { return code_[index]; }
  /// Emits a register that doesn't depend on the raw result.
  Name get(int index);
  /// The same, with its type, which may depend on the raw result.
  Emitted describe(int index);
  /// Emits the rest, given the tensor that has been computed so far, and gives it `shape`.
  Name finish(const Name& computed, const Shape& shape);

 private:
  Name emitInstruction(const Instruction& instruction);
  bool mayBeZero(int index) const;
  Shape shapeOf(int index) const;

  Emitter& out_;
  std::span<const Instruction> code_;
  std::vector<Value> operands_;
  std::vector<Name> registers_;
  Shape rawShape_;
  int computed_ = -1;  // The register of what has been computed so far; -1 outside an epilogue.
};

}  // namespace mir::onnx::exporting
