#pragma once

#include <filesystem>
#include <iosfwd>
#include <string_view>

#include "mir/graph.h"

/// The .mir file, which docs/files.md describes.
namespace mir {

/// Equal graphs give equal bytes, on any machine.
void writeBinary(const Graph& graph, std::ostream& out);

/// Whether a file that starts with these bytes is meant as a .mir file.
bool isBinary(std::string_view bytes);

/// The weights stay mapped from the file. Throws if it is damaged, is of a newer version, or
/// holds a model whose structure depends on its inputs, which a Session can open.
Graph readBinary(const std::filesystem::path& path);

}  // namespace mir
