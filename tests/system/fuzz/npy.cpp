// The files that hold a run's inputs: .npy, .npz and ONNX's .pb.

#include "common/npy.h"

#include <sstream>

#include "exercise.h"
#include "mir/onnx/importer.h"

namespace mir::fuzz {
namespace {

void requireToReadBack(const Tensor& tensor) {
  std::ostringstream out;
  tools::writeNpy(tensor, out);
  if (tools::parseNpy(out.str()) != tensor) throw std::logic_error("the array has changed");
}

}  // namespace

void feed(std::string_view bytes) {
  if (tools::isNpy(bytes)) return requireToReadBack(tools::parseNpy(bytes));
  const std::filesystem::path path = fileHolding(bytes);
  if (bytes.starts_with("PK")) {
    for (const auto& [name, tensor] : tools::readNpz(path, std::array<std::string, 2>{"x", "y"}))
      requireToReadBack(tensor);
    return;
  }
  using enum Container;
  for (const Container container : {None, Sequence, Optional, OptionalSequence}) {
    std::ostringstream out;
    attempt([&] { onnx::writeValue(onnx::readValue(path, {.container = container}), "x", out); });
  }
}

}  // namespace mir::fuzz
