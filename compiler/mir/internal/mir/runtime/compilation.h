#pragma once

#include <span>
#include <vector>

#include "mir/passes.h"
#include "mir/program.h"

namespace mir {

struct CompileOptions {
  /// Run in place of the backend's own lowering rules.
  std::vector<Rule> lowering = {};
  /// Receives what those did, unless it is null.
  std::vector<Remark>* remarks = nullptr;
  std::span<const Tie> ties = {};
  /// A program for the same backend, whose packed weights this one shares.
  const Program* sibling = nullptr;
};

/// What Program's constructor does, for callers that choose or watch the lowering.
Program compileProgram(Graph graph, std::shared_ptr<const Backend> backend, Evaluator fallback,
                       CompileOptions options);

const std::shared_ptr<const Backend>& backendOf(const Program& program);

}  // namespace mir
