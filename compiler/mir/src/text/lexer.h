#pragma once

#include <string>
#include <string_view>

#include "mir/formula.h"
#include "mir/tensor.h"

namespace mir {

/// Reads the tokens and the self-contained values of one line of the text form.
class Lexer {
 public:
  explicit Lexer(std::string_view line) : rest_(line) {}

  /// True at the end of the line, or at a comment.
  bool atEnd();
  char peek();
  /// Takes punctuation or a whole word, if it is next.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  [[noreturn]] void unexpected(std::string_view wanted);

  /// Letters, digits and underscores.
  std::string_view word();
  /// The next word without taking it; may be empty.
  std::string_view peekWord();
  /// Between double quotes, with escapes undone.
  std::string string();
  /// Between double quotes, as it stands.
  std::string_view rawString();

  bool atNumber();
  int64_t integer();
  Scalar scalar(ElementType type);
  ElementType elementType();
  Dim dim();
  Shape shape();
  Type type();
  /// `operands` gives the types of $0, $1...
  Formula formula(std::span<const ElementType> operands);

  /// Calls `item` for each of one or more comma-separated items.
  void list(auto&& item) {
    do {
      item();
    } while (accept(","));
  }
  /// The same for any number of items, up to `close`.
  void listUntil(std::string_view close, auto&& item) {
    if (accept(close)) return;
    list(item);
    expect(close);
  }

 private:
  struct FormulaScope;

  template <class Number>
  Number number();
  /// The `<f32>` of `sequence<f32>`.
  ElementType itemType();
  Dim dimSum(int depth);
  Dim dimFactor(int depth);
  int expression(FormulaScope& scope, int depth);

  std::string_view rest_;
};

}  // namespace mir
