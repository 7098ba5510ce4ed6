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
  LoadOptions options(const std::string& precision = {}) const;
  /// Makes inputs of these initializers.
  void feed(std::vector<std::string> initializers) { fedInitializers_ = std::move(initializers); }

  /// On the interpreter and without the passes, which is quick to open.
  Session openUnfused(const std::string& path) const;

 private:
  int level_ = 1;
  bool explain_ = false;
  bool skipsPadding_ = false;
  std::vector<std::string> dimensions_;
  std::vector<std::string> disabledPasses_;
  std::vector<std::string> fedInitializers_;
  std::vector<std::string> keptInFloat_;
};

void declarePrecisionFlag(Arguments& arguments, std::string& precision);
void declareBackendFlags(Arguments& arguments, BackendOptions& options);

}  // namespace mir::tools
