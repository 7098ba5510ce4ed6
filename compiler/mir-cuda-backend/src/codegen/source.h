#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/arguments.h"
#include "mir/formula.h"

namespace mir::cuda {

/// Whether kernels can be generated for it.
bool isSupported(ElementType type);
bool isSupported(const Formula& formula);

/// Its name in device/elements.cuh.
std::string_view typeName(ElementType type);
/// The unsigned integer of the same size, so that kernels which only move elements are shared.
ElementType bitsTypeOf(ElementType type);

/// The text of one kernel: the common files of device/, what is given here, and then its own files.
/// It depends on types, formulas and the widths of heads and blocks, but on no extent that may
/// change from run to run, and never on a model's names.
class Source {
 public:
  /// A thread handles `width` neighbouring elements at once.
  Source(std::initializer_list<std::string_view> files, int width);

  /// The width that moves 16 bytes of this type, within the bounds that registers set.
  static int widthFor(ElementType type);

  Source& type(std::string_view name, ElementType element);
  Source& constant(std::string_view name, int value);
  Source& function(std::string_view name, Function function, ElementType element);
  /// A function with no arguments.
  Source& value(std::string_view name, Scalar value, ElementType element);
  /// Defines Raw, Result, kViews and `Pack<Result> applyFormula(Pack<Raw>, Cursor)`. Of the
  /// formula's `extras` further operands, the first is the cursor's view `firstExtra`.
  Source& formula(const Formula& given, ElementType raw, size_t firstExtra, size_t extras);

  int width() const { return width_; }
  std::string text(Variant variant) const;

 private:
  std::vector<std::string_view> files_;
  int width_;
  std::string given_;
};

}  // namespace mir::cuda
