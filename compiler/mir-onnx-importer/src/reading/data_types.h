#pragma once

#include <string>
#include <string_view>

#include "mir/element_type.h"

namespace mir::onnx {

/// The type with this TensorProto.DataType number or name. Throws for one that the IR lacks.
ElementType elementTypeOf(int64_t dataType);
ElementType elementTypeOf(const std::string& dataTypeName);

int32_t dataTypeOf(ElementType element);
/// Such as "FLOAT".
std::string_view dataTypeName(int64_t dataType);

}  // namespace mir::onnx
