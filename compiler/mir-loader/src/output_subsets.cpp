#include "output_subsets.h"

#include "mir/loading.h"

namespace mir {

std::shared_ptr<Runnable> OutputSubsets::find(const Runnable& whole,
                                              const std::vector<size_t>& outputs,
                                              const LoadOptions& options) {
  constexpr size_t kMostKept = 16;
  if (whole.program() == nullptr) return nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = byOutputs_.find(outputs); found != byOutputs_.end())
      return found->second;
    if (byOutputs_.size() >= kMostKept) return nullptr;
  }
  std::optional<Program> program = compileSubset(*whole.program(), outputs, options);
  const auto compiled = program ? std::make_shared<Runnable>(std::move(*program)) : nullptr;
  const std::scoped_lock lock(mutex_);
  return byOutputs_.emplace(outputs, compiled).first->second;
}

void OutputSubsets::releaseMemory() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [outputs, runnable] : byOutputs_) {
    if (runnable) runnable->releaseMemory();
  }
}

}  // namespace mir
