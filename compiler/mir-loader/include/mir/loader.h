#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "mir/onnx/importer.h"
#include "mir/passes.h"

namespace mir {

struct LoadOptions {
  /// False only imports, as -O0 does.
  bool optimize = true;
  /// Names of rules to leave out.
  std::vector<std::string> disabledPasses = {};
  /// Rules to run beside the standard ones.
  std::vector<Rule> rules = {};
  /// Its `dimensions` apply to every format.
  onnx::ImportOptions import = {};
};

/// Reads a model in any format, told apart by content, and optimises it. Errors name the file.
Graph loadGraph(const std::filesystem::path& path, const LoadOptions& options = {},
                std::vector<Remark>* remarks = nullptr);

}  // namespace mir
