#pragma once

#include "mir/support/files.h"
#include "mir/tensor.h"

/// In a file, elements that are narrower than a byte share bytes, lowest bits first.
namespace mir::binary {

MappedFile storedForm(const Tensor& tensor);

/// Told by the size, since version 1 gave each element a byte.
bool isPacked(size_t bytes, ElementType element, const Extents& shape);
Tensor unpackElements(std::string_view bytes, ElementType element, const Extents& shape);

}  // namespace mir::binary
