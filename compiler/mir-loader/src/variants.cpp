#include "variants.h"

#include <algorithm>
#include <thread>

#include "mir/loading.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"

namespace mir {
namespace {

// Lets one thread compile while the others that need the same variant wait. Unlike a mutex, it can
// be stopped, and is free in a forked child.
class CompilingTurn {
 public:
  explicit CompilingTurn(std::atomic<uint64_t>& holder) : holder_(holder) {
    const uint64_t process = forkCount() + 1;
    while (holder_.exchange(process) == process) {
      throwIfStopped();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  CompilingTurn(const CompilingTurn&) = delete;
  CompilingTurn& operator=(const CompilingTurn&) = delete;
  ~CompilingTurn() { holder_ = 0; }

 private:
  std::atomic<uint64_t>& holder_;
};

}  // namespace

std::shared_ptr<Runnable> compileRunnable(Graph graph, const std::string& modelName,
                                          const std::shared_ptr<const Backend>& backend,
                                          const LoadOptions& options) {
  const auto compile = [&] {
    if (!isInterpreter(*backend))
      return std::make_shared<Runnable>(compileGraph(std::move(graph), backend, options));
    runPasses(graph, rulesFor(options), options);
    return std::make_shared<Runnable>(std::move(graph));
  };
  return withErrorContext([&] { return modelName; }, compile);
}

struct Variants::Variant {
  std::vector<std::string> fedInitializers;
  onnx::Assumptions assumptions;
  std::shared_ptr<Runnable> runnable;
  mutable uint64_t lastRun = 0;  // Under the list's lock.

  // As far as can be told before a run.
  bool suits(const Request& request) const {
    if (request.fedInitializers != fedInitializers) return false;
    const Graph& graph = runnable->graph();
    try {
      bindInputs(graph, request.inputs);
    } catch (const Error&) {
      return false;
    }
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      const auto pinned = assumptions.pinnedValues.find(graph.inputs()[i].name);
      if (pinned == assumptions.pinnedValues.end()) continue;
      if (request.inputs[i].isOnDevice() || pinned->second != request.inputs[i]) return false;
    }
    return true;
  }
};

void Variants::run(const Request& request, const Use& use) {
  List tried;
  while (!tryKept(request, use, tried)) {
    if (tryNew(request, use, tried)) return;
  }
}

bool Variants::tryKept(const Request& request, const Use& use, List& tried) {
  for (const std::shared_ptr<const Variant>& variant : kept()) {
    if (std::count(tried.begin(), tried.end(), variant) > 0) continue;
    tried.push_back(variant);
    if (!variant->suits(request)) continue;
    try {
      use(*variant->runnable);
    } catch (const Error&) {
      if (variant->assumptions.hasGuardsWithinRun) continue;
      throw;
    }
    keepFirst(variant);
    return true;
  }
  return false;
}

bool Variants::tryNew(const Request& request, const Use& use, const List& tried) {
  std::optional<CompilingTurn> turn(std::in_place, compilingProcess_);
  for (const std::shared_ptr<const Variant>& variant : kept()) {
    if (std::count(tried.begin(), tried.end(), variant) == 0) return false;
  }
  using enum onnx::GuardPlacement;
  for (const onnx::GuardPlacement guards : {Anywhere, MainGraph}) {
    const std::shared_ptr<const Variant> variant = compile(request, guards);
    keepFirst(variant);
    turn.reset();
    try {
      use(*variant->runnable);
      return true;
    } catch (const Error&) {
      if (!variant->assumptions.hasGuardsWithinRun) throw;
      drop(variant);
    }
    if (!variant->assumptions.hasGuardsInBodies) break;
  }
  // Either the inputs are at fault, or the backend's rounding decides a guard otherwise than the
  // interpreter's did. The interpreter tells which.
  Runnable reference(specialise(request, MainGraph).graph);
  use(reference);
  return true;
}

std::shared_ptr<const Variants::Variant> Variants::compile(const Request& request,
                                                           onnx::GuardPlacement guards) const {
  auto [graph, assumptions] = specialise(request, guards);
  return std::make_shared<Variant>(
      Variant{.fedInitializers = request.fedInitializers,
              .assumptions = std::move(assumptions),
              .runnable = compileRunnable(std::move(graph), model_.name(), backend_, options_)});
}

onnx::Specialisation Variants::specialise(const Request& request,
                                          onnx::GuardPlacement guards) const {
  onnx::ImportOptions options = options_.import;
  options.fedInitializers.insert(options.fedInitializers.end(), request.fedInitializers.begin(),
                                 request.fedInitializers.end());
  return model_.specialise(options, request.inputs, guards);
}

void Variants::countRun() {
  constexpr uint64_t kRunsUntilStale = 64;
  const uint64_t now = runs_.fetch_add(1, std::memory_order_relaxed) + 1;
  if (now % kRunsUntilStale != 0) return;
  List stale;
  {
    const std::scoped_lock lock(mutex_);
    for (const std::shared_ptr<const Variant>& variant : variants_) {
      if (variant->lastRun + kRunsUntilStale < now) stale.push_back(variant);
    }
  }
  for (const std::shared_ptr<const Variant>& variant : stale) variant->runnable->releaseMemory();
}

void Variants::releaseMemory() {
  for (const std::shared_ptr<const Variant>& variant : kept()) variant->runnable->releaseMemory();
}

Variants::List Variants::kept() {
  const std::scoped_lock lock(mutex_);
  return variants_;
}

void Variants::keepFirst(const std::shared_ptr<const Variant>& variant) {
  constexpr size_t kMostKept = 8;
  std::shared_ptr<const Variant> oldest;  // It is freed after the lock is.
  const std::scoped_lock lock(mutex_);
  variant->lastRun = runs_;
  std::erase(variants_, variant);
  variants_.insert(variants_.begin(), variant);
  if (variants_.size() <= kMostKept) return;
  oldest = std::move(variants_.back());
  variants_.pop_back();
}

void Variants::drop(const std::shared_ptr<const Variant>& variant) {
  const std::scoped_lock lock(mutex_);
  std::erase(variants_, variant);
}

}  // namespace mir
