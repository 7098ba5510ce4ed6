// Teaches the importer an operator of its own, and runs a model that takes one f32[3].

#include <mir/builder.h>
#include <mir/session.h>

#include <iostream>

namespace {

using namespace mir;

// com.example.SoftCap: Y = cap * tanh(X / cap)
onnx::Results convertSoftCap(const onnx::Node& node) {
  const double cap = node.number("cap", 30);
  return apply(Function::Tanh, {node.input(0) / cap}) * cap;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: add_converter MODEL.onnx");
  LoadOptions options;
  options.import.converters.push_back({"SoftCap", 1, convertSoftCap, "com.example"});
  const Session session(argv[1], BackendOptions{}, options);

  const Tensor x = Tensor::ofReals(ElementType::F32, {3}, std::array{0.0, 1.0, 100.0});
  for (const double y : session.run({&x, 1})[0].toReals()) std::cout << y << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
