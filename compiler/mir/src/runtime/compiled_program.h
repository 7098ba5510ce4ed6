#pragma once

#include "mir/plan/memory_plan.h"
#include "mir/program.h"

namespace mir {

struct CompiledStep {
  /// Null if the step is dynamic or a Scan.
  std::unique_ptr<Kernel> kernel;
  std::unique_ptr<DynamicKernel> dynamicKernel;
  std::vector<Program> bodies;
  bool isFallback = false;
};

/// What a Program is a handle to.
struct CompiledProgram {
  Body graph;
  /// What the plan is of: `graph` after the backend's rules, or `graph` itself.
  Body lowered;
  std::shared_ptr<const Backend> backend;
  Evaluator fallback = nullptr;
  MemoryPlan plan;
  std::vector<CompiledStep> steps;
  /// For each buffer: a Constant's elements on the device, if a kernel reads them.
  std::vector<std::shared_ptr<const std::byte>> constants;

  static const CompiledProgram& of(const Program& program) { return *program.compiled_; }
  static Program handleTo(std::shared_ptr<const CompiledProgram> compiled);
};

}  // namespace mir
