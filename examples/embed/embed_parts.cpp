// What a Session does, by hand: one compiled Program, and two threads that each run it in a Context
// of their own, on buffers of their own.

#include <mir/cpu_backend.h>
#include <mir/interpreter.h>
#include <mir/onnx/importer.h>
#include <mir/passes.h>
#include <mir/program.h>

#include <future>
#include <iostream>

#include "example_inputs.h"

namespace {

std::vector<mir::Tensor> runInOwnContext(const mir::Program& program) {
  const std::vector<mir::Tensor> inputs = exampleInputs(program.graph());
  mir::Context context(program);
  std::vector<mir::Tensor> outputs;  // Tensor::borrow would wrap memory that exists already.
  for (const mir::Extents& shape : context.bind(inputs))
    outputs.emplace_back(program.graph().outputs()[outputs.size()].value.element(), shape);
  context.run(inputs, outputs);
  context.releaseMemory();
  return outputs;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw mir::Error("usage: embed-parts MODEL.onnx");
  mir::Graph graph = mir::onnx::importModel(argv[1]);
  mir::optimize(graph, mir::standardRules(mir::evaluateOp));
  const mir::Program program(std::move(graph), mir::createCpuBackend(), mir::evaluateOp);

  auto other = std::async(std::launch::async, runInOwnContext, program);
  for (const std::vector<mir::Tensor>& outputs : {runInOwnContext(program), other.get()})
    std::cout << "starting with " << outputs[0].toReals().at(0) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
