// Loads, compiles and runs a model.

#include <mir/session.h>

#include <iostream>

#include "example_inputs.h"

int main(int argc, char** argv) try {
  if (argc != 2) throw mir::Error("usage: embed MODEL");
  const mir::Session session(argv[1]);
  if (session.graph() == nullptr) throw mir::Error("this model needs real inputs");
  const std::vector<mir::Tensor> outputs = session.run(exampleInputs(*session.graph()));

  for (size_t i = 0; i < outputs.size(); ++i) {
    std::cout << session.outputNames()[i] << ": " << outputs[i].type().toString();
    if (outputs[i].size() > 0) std::cout << ", starting with " << outputs[i].toReals()[0];
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
