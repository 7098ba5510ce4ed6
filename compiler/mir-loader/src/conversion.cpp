#include "mir/conversion.h"

#include "mir/loading.h"
#include "shared_dimensions.h"

namespace mir {
namespace {

// The passes make the same weights for it as for the usual graph, so it adds little to a file. The
// source would add each weight that they have changed.
std::optional<Part> separateGraphPart(const OpenModel& model, LoadOptions options) {
  options.explain = nullptr;
  try {
    std::optional<Graph> graph = model.separateGraph(options.import);
    if (!graph) return std::nullopt;
    runPasses(*graph, rulesFor(options), options);
    return partOf(*graph, PartKind::SeparateGraph);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<Part> convertedParts(const OpenModel& model, const Graph* optimised,
                                 const LoadOptions& options) {
  const onnx::Source* source = model.source();
  const Bindings& dimensions = options.import.dimensions;
  std::vector<Part> parts;
  if (optimised != nullptr) parts.push_back(partOf(*optimised));
  bool needsSource = optimised == nullptr || (source != nullptr && source->offersOverrides());
  if (!needsSource && !SharedDimensions(*optimised).empty()) {
    std::optional<Part> separate = separateGraphPart(model, options);
    needsSource = !separate;
    if (separate) parts.push_back(std::move(*separate));
  }
  // The source would bring the float weights back, and other results with them.
  if (needsSource && source != nullptr && options.quantize.empty()) {
    parts.push_back(partOf(source->pack(dimensions), PartKind::Source));
  } else if (const onnx::Source* declarations = model.declarations()) {
    parts.push_back(partOf(declarations->outline(dimensions), PartKind::Outline));
  }
  return parts;
}

}  // namespace mir
