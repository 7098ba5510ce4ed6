#pragma once

#include <string>
#include <vector>

#include "mir/graph.h"

namespace mir::onnx {

/// The activation that onnxruntime's fused operators name, with its parameters in order.
Value namedActivation(const std::string& name, Value x, const std::vector<double>& parameters);
std::vector<double> activationDefaults(const std::string& name);

}  // namespace mir::onnx
