#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "mir/tensor.h"

namespace mir::tools {

/// NumPy's format, in any version, byte order and axis order.
Tensor parseNpy(std::string_view bytes);
bool isNpy(std::string_view bytes);

/// NumPy has no bfloat16 and no narrow types, so those are widened to float32, int8 or uint8.
void writeNpy(const Tensor& tensor, std::ostream& out);

/// The tensor of type `element` that `writeNpy` would widen to `stored`. If there is none, as when
/// a value would be rounded, it is `stored` itself.
Tensor undoWidening(const Tensor& stored, ElementType element);

/// Those of the named arrays that a .npz file has. It may hold anything else besides.
std::map<std::string, Tensor> readNpz(const std::filesystem::path& path,
                                      std::span<const std::string> names);

}  // namespace mir::tools
