// Runs a rule of its own beside the standard ones. LoadOptions::rules does the same for a Session.

#include <mir/builder.h>
#include <mir/interpreter.h>
#include <mir/passes.h>
#include <mir/text.h>

#include <iostream>

namespace {

using namespace mir;

// Exp(a) * Exp(b)  ->  Exp(a + b), for a toolchain that knows that neither overflows.
Rewrite mergeExponentials(Operation& root) {
  if (!root.is(Function::Mul)) return noMatch();
  const Operation& left = root.operand(0).producer();
  const Operation& right = root.operand(1).producer();
  if (!left.is(Function::Exp) || !right.is(Function::Exp)) return noMatch();
  if (!left.result().hasOneUse() || !right.result().hasOneUse())
    return declined("an exponential is needed anyway");
  return replaced(root, apply(Function::Exp, {left.operand(0) + right.operand(0)}));
}

}  // namespace

int main() try {
  Graph graph = parseText(R"(mir 1
    input %a: f32[n]
    input %b: f32[n]
    %0 = Exp %a
    %1 = Exp %b
    %y = Mul %0, %1
    output "y" = %y)");
  std::vector<Rule> rules = standardRules(evaluateOp);
  rules.push_back({"merge-exponentials", priority::kSimplify, mergeExponentials});
  optimize(graph, rules);
  printText(graph, std::cout);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
