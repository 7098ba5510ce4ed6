#pragma once

#include <iosfwd>
#include <span>
#include <vector>

#include "mir/graph.h"
#include "mir/support/files.h"

/// What a .mir file holds, as docs/files.md describes it.
namespace mir {

enum class PartKind : uint8_t {
  Graph = 1,
  SeparateGraph = 2,  ///< The same model, with a symbol of its own for each axis of its inputs.
  Source = 3,         ///< The ONNX model, for the runs that no stored graph serves.
  Outline = 4,        ///< Its metadata and declarations.
};

struct Part {
  PartKind kind;
  MappedFile bytes;
  std::vector<MappedFile> tensors;  ///< `bytes` refers to each by its position.
};

/// A tensor that several parts have is stored once.
void writeParts(std::span<const Part> parts, std::ostream& out);
/// They stay mapped. Throws if the file is damaged or of a newer version.
std::vector<Part> readParts(const MappedFile& file);

/// Null if there is none.
const Part* findPart(std::span<const Part> parts, PartKind kind);

Part partOf(const Graph& graph, PartKind kind = PartKind::Graph);
Graph graphOf(const Part& part);

}  // namespace mir
