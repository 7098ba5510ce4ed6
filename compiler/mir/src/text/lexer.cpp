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

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWordCharacter(char c) { return isDigit(c) || isIdentifier({&c, 1}); }

void checkNesting(int depth) {
  if (depth > kMaxNesting) fail("an expression is nested more than {} deep", kMaxNesting);
}

}  // namespace

struct Lexer::FormulaScope {
  std::span<const ElementType> operands;
  Formula formula;
  std::map<std::string_view, int> named;
};

char Lexer::peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  return rest_.empty() ? '#' : rest_[0];
}

bool Lexer::atEnd() { return peek() == '#'; }

bool Lexer::accept(std::string_view token) {
  const bool found = isWordCharacter(peek()) ? peekWord() == token : rest_.starts_with(token);
  if (found) rest_.remove_prefix(token.size());
  return found;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) unexpected(quote(token));
}

void Lexer::unexpected(std::string_view wanted) {
  fail("expected {}, but found {}", wanted,
       atEnd() ? "the end of the line" : quote(rest_.substr(0, 20)));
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
  while (length < rest_.size() && rest_[length] != '"') length += rest_[length] == '\\' ? 2 : 1;
  if (length >= rest_.size()) fail("a string has no closing quote");
  const std::string_view text = rest_.substr(0, length);
  rest_.remove_prefix(length + 1);
  return text;
}

std::string Lexer::string() {
  std::string text;
  const std::string_view raw = rawString();
  for (size_t i = 0; i < raw.size(); ++i) {
    if (raw[i] != '\\' || raw[++i] == '\\' || raw[i] == '"') {
      text += raw[i];
      continue;
    }
    const std::string_view digits = raw.substr(i + 1, 2);
    unsigned char byte = 0;
    if (raw[i] != 'x' ||
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.begin() + 2) {
      fail(R"(a string may only have the escapes \\, \" and \xHH)");
    }
    text += static_cast<char>(byte);
    i += 2;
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
  for (bool first = true; first || accept("+") || peek() == '-'; first = false) {
    Dim term = dimFactor(depth);
    while (accept("*")) term = term * dimFactor(depth);
    sum = sum + term;
  }
  return sum;
}

Dim Lexer::dimFactor(int depth) {
  checkNesting(depth);
  if (isDigit(peek()) || (peek() == '-' && rest_.size() > 1 && isDigit(rest_[1]))) return integer();
  if (accept("-")) return -dimFactor(depth + 1);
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

Type Lexer::type() {
  const bool isOptional = accept("optional");
  if (isOptional) expect("<");
  const bool isSequence = accept("sequence");
  if (isSequence) expect("<");
  if (isOptional || isSequence) {
    const ElementType item = elementType();
    expect(">");
    if (!isOptional || !isSequence)
      return {item, {}, isOptional ? Container::Optional : Container::Sequence};
    expect(">");
    return {item, {}, Container::OptionalSequence};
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
