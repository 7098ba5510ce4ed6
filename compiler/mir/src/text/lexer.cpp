#include "text/lexer.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "mir/dims/logic.h"
#include "mir/ir/functions.h"
#include "mir/support/format.h"

namespace mir {
namespace {

constexpr int kMaxNesting = 200;
// The end of a line reads as the start of a comment.
constexpr char kComment = '#';

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWordCharacter(char c) { return isDigit(c) || isIdentifier({&c, 1}); }

void checkNesting(int depth) {
  if (depth > kMaxNesting) fail("an expression is nested more than {} deep", kMaxNesting);
}

// The byte of the \xHH that starts `text`.
char hexEscape(std::string_view text) {
  const std::string_view digits = text.substr(2, 2);
  unsigned char byte = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
  if (text[1] != 'x' || end - digits.begin() != 2)
    fail(R"(a string may only have the escapes \\, \" and \xHH)");
  return static_cast<char>(byte);
}

}  // namespace

struct Lexer::FormulaScope {
  std::span<const ElementType> operands;
  Formula formula;
  std::map<std::string_view, int> named;
};

char Lexer::peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  return rest_.empty() ? kComment : rest_[0];
}

bool Lexer::atEnd() { return peek() == kComment; }

bool Lexer::accept(std::string_view token) {
  const bool found = isWordCharacter(peek()) ? peekWord() == token : rest_.starts_with(token);
  if (found) rest_.remove_prefix(token.size());
  return found;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) unexpected(quote(token));
}

void Lexer::unexpected(std::string_view wanted) {
  constexpr size_t kMostQuoted = 20;
  fail("expected {}, but found {}", wanted,
       atEnd() ? "the end of the line" : quote(rest_.substr(0, kMostQuoted)));
}

std::string_view Lexer::peekWord() {
  peek();
  return {rest_.begin(), std::find_if_not(rest_.begin(), rest_.end(), isWordCharacter)};
}

std::string_view Lexer::word() {
  const std::string_view found = peekWord();
  if (found.empty()) unexpected("a name");
  rest_.remove_prefix(found.size());
  return found;
}

std::string_view Lexer::rawString() {
  expect("\"");
  size_t length = 0;
  while (length < rest_.size() && rest_[length] != '"') {
    const bool isEscape = rest_[length] == '\\';
    length += isEscape ? 2 : 1;
  }
  if (length >= rest_.size()) fail("a string has no closing quote");
  const std::string_view text = rest_.substr(0, length);
  rest_.remove_prefix(length + 1);
  return text;
}

std::string Lexer::string() {
  std::string text;
  std::string_view raw = rawString();
  while (!raw.empty()) {
    if (raw[0] != '\\') {
      text += raw[0];
      raw.remove_prefix(1);
    } else if (raw[1] == '\\' || raw[1] == '"') {
      text += raw[1];
      raw.remove_prefix(2);
    } else {
      text += hexEscape(raw);
      raw.remove_prefix(4);
    }
  }
  return text;
}

bool Lexer::atNumber() {
  return isDigit(peek()) || peek() == '-' || peekWord() == "inf" || peekWord() == "nan";
}

template <class Number>
Number Lexer::number() {
  peek();
  Number value = 0;
  const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
  if (error != std::errc()) unexpected("a number within its type's range");
  rest_.remove_prefix(end - rest_.begin());
  return value;
}

int64_t Lexer::integer() { return number<int64_t>(); }

Scalar Lexer::scalar(ElementType type) {
  if (type == ElementType::F64) return Scalar::ofReal(number<double>());
  if (isFloat(type)) return roundScalar(type, Scalar::ofReal(number<float>()));
  if (type == ElementType::U64) return Scalar::ofInteger(static_cast<int64_t>(number<uint64_t>()));
  const Scalar value = Scalar::ofInteger(integer());
  if (roundScalar(type, value) != value)
    fail("{} doesn't fit in {}", value.integer(), nameOf(type));
  return value;
}

ElementType Lexer::elementType() {
  const std::optional<ElementType> type = elementTypeNamed(peekWord());
  if (!type) unexpected("an element type");
  word();
  return *type;
}

Dim Lexer::dim() { return dimSum(0); }

Dim Lexer::dimSum(int depth) {
  Dim sum = 0;
  // A minus is left for the next term, as its sign.
  do {
    Dim term = dimFactor(depth);
    while (accept("*")) term = term * dimFactor(depth);
    sum = sum + term;
  } while (accept("+") || peek() == '-');
  return sum;
}

Dim Lexer::dimFactor(int depth) {
  checkNesting(depth);
  if (isDigit(peek()) || (peek() == '-' && rest_.size() > 1 && isDigit(rest_[1]))) return integer();
  if (accept("-")) {
    // The magnitude of the lowest integer is no integer itself.
    if (accept("9223372036854775808")) return INT64_MIN;
    return -dimFactor(depth + 1);
  }
  if (peek() == '"') return Dim::symbol(string());
  const std::string_view name = word();
  if (!accept("(")) return Dim::symbol(std::string(name));

  static const std::map<std::string_view, Dim (*)(const Dim&, const Dim&)> kFunctions = {
      {"div", floorDiv}, {"min", min}, {"max", max}, {"broadcast", broadcastExtent}};
  if (!kFunctions.contains(name)) fail("extents have no function {}", quote(name));
  Dim result = dimSum(depth + 1);
  while (accept(",")) result = kFunctions.at(name)(result, dimSum(depth + 1));
  expect(")");
  return result;
}

Shape Lexer::shape() {
  Shape shape;
  expect("[");
  listUntil("]", [&] { shape.push_back(dim()); });
  return shape;
}

ElementType Lexer::itemType() {
  expect("<");
  const ElementType item = elementType();
  expect(">");
  return item;
}

Type Lexer::type() {
  if (accept("sequence")) return {itemType(), {}, Container::Sequence};
  if (accept("optional")) {
    expect("<");
    const bool isSequence = accept("sequence");
    const ElementType item = isSequence ? itemType() : elementType();
    expect(">");
    return {item, {}, isSequence ? Container::OptionalSequence : Container::Optional};
  }
  const ElementType element = elementType();
  return {element, peek() == '[' ? shape() : Shape()};
}

Formula Lexer::formula(std::span<const ElementType> operands) {
  FormulaScope scope = {operands, {}, {}};
  while (true) {
    Lexer ahead = *this;
    const std::string_view name = ahead.peekWord();
    if (name.empty() || !ahead.accept(name) || !ahead.accept("=")) break;
    *this = ahead;
    const int value = expression(scope, 0);
    scope.named[name] = value;
    expect(";");
  }
  const int result = expression(scope, 0);
  return scope.formula.endingAt(result);
}

int Lexer::expression(FormulaScope& scope, int depth) {
  checkNesting(depth);
  Formula& formula = scope.formula;
  if (formula.instructions().size() > kMaxFormulaLength) {
    fail("a formula may have at most {} registers", kMaxFormulaLength);
  }
  if (accept("$")) {
    const int64_t index = integer();
    if (index < 0 || index >= std::ssize(scope.operands)) fail("there is no operand ${}", index);
    return formula.operand(static_cast<int>(index), scope.operands[index]);
  }
  const std::string_view name = word();
  if (scope.named.contains(name)) return scope.named[name];
  expect("(");
  if (const std::optional<ElementType> type = elementTypeNamed(name)) {
    const int result = atNumber() ? formula.literal(scalar(*type), *type)
                                  : formula.cast(expression(scope, depth + 1), *type);
    expect(")");
    return result;
  }
  const std::optional<Function> function = functionNamed(name);
  if (!function) fail("there is no function {}", quote(name));
  std::vector<int> arguments;
  listUntil(")", [&] { arguments.push_back(expression(scope, depth + 1)); });
  return formula.call(*function, arguments);
}

}  // namespace mir
