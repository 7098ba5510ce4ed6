#pragma once

#include <string>
#include <vector>

#include "common/command_line.h"
#include "mir/session.h"

namespace mir::tools {

/// The flags that say how a model is loaded.
class LoadFlags {
 public:
  void declare(Arguments& arguments);
  /// Only those that matter without the passes.
  void declareImport(Arguments& arguments);
  LoadOptions options() const;
  bool explains() const { return explain_; }

  /// Loads the model and, with --explain, prints the passes' remarks to standard error.
  Graph load(const std::string& path) const;
  /// Runs the passes on a graph that was loaded without them, with the same remarks.
  void optimize(Graph& graph) const;
  Session open(const std::string& path, const BackendOptions& backend) const;
  /// On the interpreter and without the passes, which is quick to open.
  Session openUnfused(const std::string& path) const;

 private:
  int level_ = 1;
  bool explain_ = false;
  std::vector<std::string> dimensions_;
  std::vector<std::string> disabledPasses_;
};

void declarePrecisionFlag(Arguments& arguments, std::string& precision);
void declareBackendFlags(Arguments& arguments, BackendOptions& options);

}  // namespace mir::tools
