#pragma once

#include <string>
#include <vector>

#include "entries.h"
#include "mir/tensor.h"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  mir::Extents extents = {};              ///< -1 if it is not fixed.
  std::vector<std::string> symbols = {};  ///< One for each extent, and perhaps empty.
};

struct OrtTypeInfo {
  ONNXType kind;
  OrtTensorTypeAndShapeInfo tensor;
};

namespace mir::stand_in {

/// Throws for a type whose elements onnxruntime lays out in another way, or that MIR lacks.
ElementType elementFor(ONNXTensorElementDataType type);

OrtTypeInfo typeInfoOf(const Type& type);

}  // namespace mir::stand_in
