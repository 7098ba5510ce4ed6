#pragma once

#include "mir/plan/memory_plan.h"
#include "mir/program.h"

namespace mir {

struct Program::Compiled {
  Body graph;
  Evaluator fallback = nullptr;
  std::shared_ptr<const Backend> backend;
  MemoryPlan plan;
  std::vector<std::unique_ptr<Kernel>>
      kernels;  ///< For each step; null if it is dynamic or a Scan.
  std::vector<std::vector<Program>> bodies;
  std::vector<bool> isFallback;
  /// For each buffer: a Constant's elements on the device, if a kernel reads them.
  std::vector<std::shared_ptr<const std::byte>> constants;
};

}  // namespace mir
