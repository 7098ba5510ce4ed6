// The frozen goldens' arrays, read without the testing library.
#pragma once

#include <mir/onnx/importer.h>

#include <filesystem>
#include <string>

#include "check.h"

namespace app {

inline std::string goldenModel(const std::string& name) {
  return "goldens/" + name + "/model.onnx";
}

inline Tensors goldenTensors(const std::string& name, const std::string& role) {
  const std::string stem = "goldens/" + name + "/test_data_set_0/" + role + "_";
  Tensors tensors;
  while (true) {
    const std::string path = stem + std::to_string(tensors.size()) + ".pb";
    if (!std::filesystem::exists(path)) break;
    tensors.push_back(mir::onnx::readValue(path));
  }
  CHECK(!tensors.empty());
  return tensors;
}

inline Tensors goldenInputs(const std::string& name) { return goldenTensors(name, "input"); }
inline Tensors goldenOutputs(const std::string& name) { return goldenTensors(name, "output"); }

/// Between them: products, norms, attention, convolutions, pooling, and each kind of control flow.
inline const Names kGoldenNames = {"affine",  "encoder", "convnet",
                                   "decoder", "control", "external"};

}  // namespace app
