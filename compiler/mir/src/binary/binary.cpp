#include "mir/binary.h"

#include <algorithm>
#include <sstream>

#include "binary/layout.h"
#include "binary/narrow_elements.h"
#include "mir/binary/parts.h"
#include "mir/support/format.h"
#include "mir/support/held_bytes.h"
#include "text/structure.h"

namespace mir {

const Part* findPart(std::span<const Part> parts, PartKind kind) {
  const auto found =
      std::find_if(parts.begin(), parts.end(), [&](const Part& part) { return part.kind == kind; });
  return found == parts.end() ? nullptr : &*found;
}

Part partOf(const Graph& graph, PartKind kind) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  std::vector<MappedFile> tensors;
  for (const Tensor& tensor : printStructure(graph, text))
    tensors.push_back(binary::storedForm(tensor));
  return {kind, holdBytes(std::move(text).str()), std::move(tensors)};
}

Graph graphOf(const Part& part) {
  const auto tensorAt = [&](int64_t number, ElementType element, const Extents& shape) {
    if (number < 0 || number >= std::ssize(part.tensors)) fail("there is no tensor @{}", number);
    const MappedFile& tensor = part.tensors[number];
    if (binary::isPacked(tensor.bytes.size(), element, shape))
      return binary::unpackElements(tensor.bytes, element, shape);
    if (tensor.bytes.size() != elementCount(shape) * bytesOf(element))
      fail("tensor @{} has {} bytes, which doesn't suit its type", number, tensor.bytes.size());
    return Tensor::borrow(element, shape, tensor.bytes.data(), tensor.owner);
  };
  return parseStructure(part.bytes.bytes, tensorAt);
}

void writeBinary(const Graph& graph, std::ostream& out) {
  const Part part = partOf(graph);
  writeParts({&part, 1}, out);
}

bool isBinary(std::string_view bytes) { return bytes.starts_with(binary::kMagic.substr(0, 4)); }

Graph readBinary(const std::filesystem::path& path) {
  const std::vector<Part> parts = readParts(mapFile(path));
  const Part* graph = findPart(parts, PartKind::Graph);
  if (graph == nullptr)
    fail("the model's structure depends on its inputs, so it has no one graph; open a Session");
  return graphOf(*graph);
}

}  // namespace mir
