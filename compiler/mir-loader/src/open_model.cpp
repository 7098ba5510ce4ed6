#include "mir/open_model.h"

#include <algorithm>

#include "mir/ir/walks.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"
#include "mir/text.h"

namespace mir {
namespace {

bool hasBodies(const Graph& graph) {
  const std::vector<Operation*> all = graph.operations();
  return std::any_of(all.begin(), all.end(),
                     [](const Operation* operation) { return isControlFlow(operation->op()); });
}

// A branch may be impossible for these sizes, and never be taken. The symbols then stay, and each
// run checks them.
Graph withFixedSymbols(Graph graph, const Bindings& fixed) {
  if (fixed.begin() == fixed.end()) return graph;
  try {
    return graph.clone(fixed);
  } catch (const Error&) {
    if (!hasBodies(graph)) throw;
  }
  for (const auto& [name, value] : fixed)
    graph.require({Dim::symbol(name), Requirement::Relation::Equal, value, "a dimension is fixed"});
  return graph;
}

Graph withDimensions(Graph graph, const Bindings& dimensions) {
  const std::set<std::string> symbols = inputSymbolsOf(graph);
  for (const auto& [name, value] : dimensions) {
    if (!symbols.contains(name)) fail("no input has a dimension named {}", quote(name));
  }
  return withFixedSymbols(std::move(graph), dimensions);
}

// The symbols of `separate` for the axes that `dimensions` fix in `shared`.
Bindings dimensionsFixedIn(const Graph& shared, const Graph& separate, const Bindings& dimensions) {
  Bindings fixed;
  for (size_t i = 0; i < shared.inputs().size() && i < separate.inputs().size(); ++i) {
    const Shape& sizes = shared.inputs()[i].value.shape();
    const Shape& symbols = separate.inputs()[i].value.shape();
    for (size_t axis = 0; axis < sizes.size() && axis < symbols.size(); ++axis) {
      const std::optional<std::string_view> name = symbols[axis].symbolName();
      const std::optional<int64_t> size = sizes[axis].substitute(dimensions).constant();
      if (name && size) fixed.set(*name, *size);
    }
  }
  return fixed;
}

std::optional<onnx::Source> sourceIn(std::span<const Part> parts, PartKind kind) {
  const Part* part = findPart(parts, kind);
  if (part == nullptr) return std::nullopt;
  return onnx::Source(onnx::PackedModel{part->bytes, part->tensors});
}

auto naming(const std::string& name, const auto& work) {
  return withErrorContext([&] { return name; }, work);
}

}  // namespace

OpenModel::OpenModel(const ModelSource& model) : name_(model.name()) {
  const ModelSource::Format format = model.format();
  naming(name_, [&] { open(model, format); });
}

void OpenModel::open(const ModelSource& model, ModelSource::Format format) {
  const std::filesystem::path& path = model.path();
  if (format == ModelSource::Format::Onnx) {
    source_.emplace(path, model.dataFolder());
  } else if (format == ModelSource::Format::Binary) {
    parts_ = readParts(mapFile(path));
    source_ = sourceIn(parts_, PartKind::Source);
    outline_ = sourceIn(parts_, PartKind::Outline);
  } else {
    text_ = parseText(mapFile(path).bytes);
  }
}

Graph OpenModel::graph(const onnx::ImportOptions& options) const {
  return naming(name_, [&] {
    const Part* stored = findPart(parts_, PartKind::Graph);
    const bool feedsInitializers = !options.fedInitializers.empty();
    if (source_ && (stored == nullptr || feedsInitializers)) return source_->import(options);
    if (feedsInitializers) {
      fail("{} can't be fed, because this file holds it only as a constant; run the ONNX file",
           quote(options.fedInitializers[0]));
    }
    return withDimensions(text_ ? text_->clone() : graphOf(*stored), options.dimensions);
  });
}

std::optional<Graph> OpenModel::separateGraph(const onnx::ImportOptions& options) const {
  if (source_)
    return naming(name_, [&] { return source_->import(options, onnx::DimensionNames::Separate); });
  const Part* stored = findPart(parts_, PartKind::SeparateGraph);
  if (stored == nullptr) return std::nullopt;
  const Graph shared = graph(options);
  return naming(name_, [&] {
    Graph separate = graphOf(*stored);
    const Bindings fixed = dimensionsFixedIn(shared, separate, options.dimensions);
    return withFixedSymbols(std::move(separate), fixed);
  });
}

onnx::Specialisation OpenModel::specialise(const onnx::ImportOptions& options,
                                           std::span<const Tensor> inputs,
                                           onnx::GuardPlacement guards) const {
  onnx::Specialisation result;
  if (source_) {
    result = naming(name_, [&] { return source_->specialise(options, inputs, guards); });
  } else {
    std::optional<Graph> separate = separateGraph(options);
    result.graph = separate ? std::move(*separate) : graph(options);
  }
  naming(name_, [&] { bindInputs(result.graph, inputs); });
  return result;
}

std::vector<Part> OpenModel::parts() const {
  return naming(name_, [&]() -> std::vector<Part> {
    if (text_) return {partOf(*text_)};
    if (isOnnx()) return {partOf(source_->pack({}), PartKind::Source)};
    return parts_;
  });
}

void OpenModel::releaseParse() {
  if (source_) source_->releaseParse();
}

Part partOf(onnx::PackedModel packed, PartKind kind) {
  return {kind, std::move(packed.proto), std::move(packed.tensors)};
}

}  // namespace mir
