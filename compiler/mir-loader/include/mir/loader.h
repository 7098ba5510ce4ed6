#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "mir/onnx/importer.h"
#include "mir/passes.h"

namespace mir {

/// Where a model is: a file, or bytes that a program already holds.
class ModelSource {
 public:
  template <std::convertible_to<std::filesystem::path> Path>
  ModelSource(const Path& path)  // NOLINT(google-explicit-constructor)
      : path_(path), name_(path_.string()) {}
  /// Keeps a copy. Any external data of an ONNX model needs withDataFolder.
  static ModelSource ofBytes(std::string_view bytes, std::string name = "<bytes>");

  /// The same model, whose external data lies in this folder and not beside it.
  ModelSource withDataFolder(std::filesystem::path folder) const;
  /// Empty unless one was given.
  const std::filesystem::path& dataFolder() const { return dataFolder_; }

  /// Valid for as long as this source, or a copy of it, lives.
  const std::filesystem::path& path() const { return path_; }
  /// What errors call the model.
  const std::string& name() const { return name_; }

  enum class Format : uint8_t { Onnx, Binary, Text };
  /// By content. Whatever is neither form of MIR is taken for ONNX.
  Format format() const;

 private:
  std::filesystem::path path_;
  std::string name_;
  std::filesystem::path dataFolder_;
  std::shared_ptr<const void> memory_;
};

struct LoadOptions {
  /// False only imports, as -O0 does.
  bool optimize = true;
  /// Names of rules to leave out.
  std::vector<std::string> disabledPasses = {};
  /// Rules to run beside the standard ones.
  std::vector<Rule> rules = {};
  /// Its `dimensions` apply to every format.
  onnx::ImportOptions import = {};
  /// Is told of each rule that fired, and then of each near miss.
  std::function<void(const Remark&)> explain = {};
  /// "int8" or "int4" quantises a float model, with or without the passes. Empty leaves it alone.
  std::string quantize = {};
  /// Names of nodes whose layers that leaves in float. Each may hold a shell's wildcards.
  std::vector<std::string> keepInFloat = {};
  /// Leaves padded positions out even where an output holds them. They are then 0.
  bool skipPadding = false;
  /// Is told of an option that can't be heeded, and why.
  std::function<void(const std::string&)> warn = {};
};

/// Reads a model in any format and optimises it. Errors name the file.
Graph loadGraph(const ModelSource& model, const LoadOptions& options = {});

}  // namespace mir
