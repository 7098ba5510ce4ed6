// Einsum, as a chain of batched products.

#include <algorithm>
#include <sstream>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

bool contains(const std::string& letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

// A tensor with a letter for each axis. The axes of an ellipsis get codes below any letter's.
struct Term {
  Value value;
  std::string letters;

  bool has(char letter) const { return contains(letters, letter); }
  int64_t axisOf(char letter) const { return static_cast<int64_t>(letters.find(letter)); }
};

std::string expandEllipsis(const std::string& letters, int64_t axes) {
  constexpr std::string_view kEllipsis = "...";
  const size_t dots = letters.find(kEllipsis);
  std::string named = letters;
  if (dots != std::string::npos) named.erase(dots, kEllipsis.size());
  if (!std::all_of(named.begin(), named.end(), [](unsigned char c) { return std::isalpha(c); }))
    fail("{} is not a list of letters", quote(letters));
  if (dots == std::string::npos) return named;
  std::string codes;
  for (int64_t i = axes; i > 0; --i) codes += static_cast<char>(kMaxRank + 1 - i);
  return named.insert(dots, codes);
}

Term arranged(const Term& term, const std::string& order) {
  Axes perm;
  for (const char letter : order) perm.push_back(term.axisOf(letter));
  return {transpose(term.value, perm), order};
}

Term takeDiagonals(Term term) {
  for (int64_t axis = std::ssize(term.letters) - 1; axis >= 0; --axis) {
    const int64_t first = term.axisOf(term.letters[axis]);
    if (first == axis) continue;
    Graph& graph = term.value.graph();
    graph.require({term.value.extent(first), Requirement::Relation::Equal, term.value.extent(axis),
                   "the axes of a diagonal must be equally long"});
    const Value positions = iota(graph, term.value.extent(first));
    term.value = gather(moveAxis(term.value, axis, first + 1), {positions, positions}, first);
    term.letters.erase(axis, 1);
  }
  return term;
}

Term sumAllBut(Term term, const std::string& kept) {
  for (int64_t axis = std::ssize(term.letters) - 1; axis >= 0; --axis) {
    if (contains(kept, term.letters[axis])) continue;
    term.value = squeeze(reduce(ops::Reduction::Sum, term.value, {axis}), axis);
    term.letters.erase(axis, 1);
  }
  return term;
}

// `kept` has the letters that the result or a later operand needs.
Term contract(Term a, Term b, const std::string& kept) {
  a = sumAllBut(a, kept + b.letters);
  b = sumAllBut(b, kept + a.letters);
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char letter : a.letters) {
    if (!b.has(letter)) {
      rows += letter;
    } else if (contains(kept, letter)) {
      batch += letter;
    } else {
      inner += letter;
    }
  }
  std::copy_if(b.letters.begin(), b.letters.end(), std::back_inserter(columns),
               [&](char letter) { return !a.has(letter); });
  const auto extents = [](const Term& term, const std::string& letters) {
    Shape shape;
    for (const char letter : letters) shape.push_back(term.value.extent(term.axisOf(letter)));
    return shape;
  };
  const Shape depth = broadcastShapes(extents(a, inner), extents(b, inner));
  const auto asMatrices = [&](const Term& term, const std::string& free) {
    const Shape outer = extents(term, batch + free);
    const Value whole =
        broadcastTo(arranged(term, batch + free + inner).value, concatShapes(outer, depth));
    return reshape(whole, concatShapes(extents(term, batch),
                                       Shape{product(extents(term, free)), product(depth)}));
  };
  const Value y = fullyConnected(asMatrices(a, rows), transposeMatrices(asMatrices(b, columns)));
  const Shape batchShape(y.shape().begin(), y.shape().end() - 2);
  const Shape shape = concatShapes(concatShapes(batchShape, extents(a, rows)), extents(b, columns));
  return {reshape(cast(y, a.value.element()), shape), batch + rows + columns};
}

// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
std::string implicitResult(std::string all) {
  std::sort(all.begin(), all.end());
  std::string result = "...";
  for (const char letter : all) {
    if (letter >= 'A' && std::count(all.begin(), all.end(), letter) == 1) result += letter;
  }
  return result;
}

Value lowerEinsum(const Node& node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::istringstream operands(equation.substr(0, arrow) + ",");
  std::vector<Term> terms;
  std::string all;
  int64_t ellipsisAxes = 0;
  for (std::string letters; std::getline(operands, letters, ',');) {
    const Value x = node.input(terms.size());
    const int64_t unnamed = x.rank() - std::ssize(expandEllipsis(letters, 0));
    const std::string expanded = expandEllipsis(letters, unnamed);
    if (std::ssize(expanded) != x.rank())
      fail("{} doesn't suit {}", quote(letters), x.type().toString());
    ellipsisAxes = std::max(ellipsisAxes, unnamed);
    all += expanded;
    terms.push_back(takeDiagonals({x, expanded}));
  }
  const std::string written =
      arrow == std::string::npos ? implicitResult(all) : equation.substr(arrow + 2);
  const std::string result = expandEllipsis(written, ellipsisAxes);
  for (const char letter : result) {
    if (!contains(all, letter) || std::count(result.begin(), result.end(), letter) > 1)
      fail("the result of {} must have distinct letters that the operands have", quote(equation));
  }
  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string kept = result;
    for (const Term& later : std::span(terms).subspan(i + 1)) kept += later.letters;
    total = contract(total, terms[i], kept);
  }
  return arranged(sumAllBut(total, result), result).value;
}

}  // namespace

std::vector<Converter> einsumConverters() {
  return {
      {"Einsum", 12, lowerEinsum},
  };
}

}  // namespace mir::onnx
