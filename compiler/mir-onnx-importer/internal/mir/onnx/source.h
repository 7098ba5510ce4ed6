#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mir/onnx/description.h"
#include "mir/onnx/importer.h"
#include "mir/support/files.h"

namespace mir::onnx {

/// Whether the axes of the inputs that bear one name get one symbol.
enum class DimensionNames : uint8_t {
  Shared,
  Separate,  ///< The first keeps the name, and the others are named as unnamed axes are.
};

/// Where an import may put the guards that check its assumptions.
enum class GuardPlacement : uint8_t {
  /// A loop's body is made for its first trip, and may fail on a later one, even with the examples.
  Anywhere,
  /// Such a loop is unrolled instead, so that the graph is sure to serve the examples.
  MainGraph,
};

/// What an import took from its examples.
struct Assumptions {
  /// Inputs whose elements the graph assumes, and doesn't check.
  std::map<std::string, Tensor> pinnedValues;
  /// Whether inputs that bindInputs accepts may still fail a guard.
  bool hasGuardsWithinRun = false;
  bool hasGuardsInBodies = false;
};

/// A graph for some example inputs, and for all others that lead to the same structure.
struct Specialisation {
  Graph graph;
  Assumptions assumptions;
};

/// A ModelProto that needs no folder: its external data's locations are positions in `tensors`.
struct PackedModel {
  MappedFile proto;
  std::vector<MappedFile> tensors = {};
};

/// An ONNX model whose files are all mapped, so that it stays the same model when they are deleted
/// or renamed over. Any number of threads may import it at once.
class Source {
 public:
  /// External data lies in `dataFolder`, or by default beside the model.
  explicit Source(const std::filesystem::path& path, const std::filesystem::path& dataFolder = {});
  explicit Source(const PackedModel& packed);
  Source(Source&&) noexcept;
  Source& operator=(Source&&) noexcept;
  ~Source();

  const Signature& signature() const;
  const Description& description() const;
  /// Whether any initializer is an input by choice. Before IR version 4, all had to be.
  bool offersOverrides() const;

  /// As importModel.
  Graph import(const ImportOptions& options, DimensionNames names = DimensionNames::Shared) const;
  /// Axes that bear one name share a symbol where they are equal in the examples.
  Specialisation specialise(const ImportOptions& options, std::span<const Tensor> examples,
                            GuardPlacement guards) const;

  /// The whole model, with these dimensions fixed.
  PackedModel pack(const Bindings& dimensions) const;
  /// The same without nodes or elements: enough for a signature and a description.
  PackedModel outline(const Bindings& dimensions) const;

  /// Frees what parsing copied, which each later use then parses again. No other thread may be
  /// using the model.
  void releaseParse();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace mir::onnx
