// Builds a graph, walks it, and runs it on the interpreter.

#include <mir/builder.h>
#include <mir/interpreter.h>

#include <iostream>

int main() try {
  using namespace mir;
  Graph graph;
  const Value x = graph.addInput("x", {ElementType::F32, {Dim::symbol("batch"), 2}});
  const Tensor weights = Tensor::ofReals(ElementType::F32, {2, 1}, std::array{10.0, 1.0});
  graph.addOutput("y", fullyConnected(x, constant(graph, weights)) + 0.5);

  for (const Operation* operation : graph.operations()) {
    const Value result = operation->result();
    std::cout << nameOf(operation->op()) << ": " << result.type().toString() << ", read "
              << result.uses().size() << " time(s)\n";
  }

  std::array row = {4.0F, 2.0F};
  const Tensor input = Tensor::borrow(ElementType::F32, {1, 2}, row.data());
  std::cout << "y = " << interpret(graph, {&input, 1})[0].toReals()[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
