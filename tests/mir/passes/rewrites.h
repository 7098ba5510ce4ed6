#pragma once

#include <regex>

#include "mir/interpreter.h"
#include "mir/passes.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace mir::test {

/// The operations other than inputs and constants, in order, each with its attributes.
inline std::string outline(const Graph& graph) {
  static const std::regex kOperation(R"(\n%\S+ = (?!Constant)(\w+)[^{:\n]*( \{[^\n]*\})? :)");
  const std::string text = toText(graph);
  std::string result;
  for (std::sregex_iterator match(text.begin(), text.end(), kOperation), end; match != end;
       ++match) {
    result += (result.empty() ? "" : "; ") + match->str(1) + match->str(2);
  }
  return result;
}

/// The same without attributes or views.
inline std::string kinds(const Graph& graph) {
  std::string result;
  for (const Operation* operation : graph.operations()) {
    if (operation->operands().empty() || isView(operation->op())) continue;
    result += (result.empty() ? "" : " ") + std::string(nameOf(operation->op()));
  }
  return result;
}

/// Optimises the graph, and expects the same numbers from it as before.
inline Graph rewritten(std::string_view text, const Bindings& bindings = {},
                       const Tolerance& tolerance = kTight) {
  SCOPED_TRACE(std::string(text));
  const Graph before = graphOf(text);
  Graph after = optimized(before);
  const std::vector<Tensor> inputs = randomInputs(before, bindings);
  expectAgreement(interpret(after, inputs), interpret(before, inputs), tolerance);
  return after;
}

/// Why `rule` was declined in the end.
inline std::string nearMiss(std::string_view text, std::string_view rule) {
  Graph graph = graphOf(text);
  std::vector<Remark> remarks;
  optimize(graph, standardRules(evaluateOp), &remarks);
  for (const Remark& remark : remarks) {
    if (remark.rule == rule && !remark.reason.empty()) return remark.reason;
  }
  return "";
}

}  // namespace mir::test
