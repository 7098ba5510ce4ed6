#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "mir/open_model.h"
#include "mir/support/fork.h"
#include "runnable.h"

namespace mir {

/// Runs the passes on a graph as it was imported, and compiles it. Errors name the file.
std::shared_ptr<Runnable> compileRunnable(Graph graph, const std::string& modelName,
                                          const std::shared_ptr<const Backend>& backend,
                                          const LoadOptions& options);

/// The programs for the runs that a model's usual one can't serve. Each is compiled for the first
/// such run, and serves all others that lead to the same structure. Any number of threads may run
/// them at once.
class Variants {
 public:
  /// The three must outlive this.
  Variants(const OpenModel& model, const std::shared_ptr<const Backend>& backend,
           const LoadOptions& options)
      : model_(model), backend_(backend), options_(options) {}

  struct Request {
    /// The inputs end with one for each of these.
    std::vector<std::string> fedInitializers;
    std::span<const Tensor> inputs;
  };
  /// Runs a Runnable on the request's inputs.
  using Use = std::function<void(Runnable&)>;

  /// Calls `use` with variants until one passes its guards, and compiles one if none does.
  void run(const Request& request, const Use& use);

  /// To be called for each run of the model, whatever serves it. Frees the working memory of the
  /// variants that have fallen out of use.
  void countRun();
  void releaseMemory();

 private:
  struct Variant;
  using List = std::vector<std::shared_ptr<const Variant>>;

  /// Tries those that are not in `tried`, and adds them to it.
  bool tryKept(const Request& request, const Use& use, List& tried);
  /// False, with nothing run, if another thread has added a variant meanwhile.
  bool tryNew(const Request& request, const Use& use, const List& tried);
  std::shared_ptr<const Variant> compile(const Request& request, onnx::GuardPlacement guards) const;
  onnx::Specialisation specialise(const Request& request, onnx::GuardPlacement guards) const;

  List kept();
  void keepFirst(const std::shared_ptr<const Variant>& variant);
  void drop(const std::shared_ptr<const Variant>& variant);

  const OpenModel& model_;
  const std::shared_ptr<const Backend>& backend_;
  const LoadOptions& options_;
  std::atomic<uint64_t> compilingProcess_ = 0;
  std::atomic<uint64_t> runs_ = 0;
  ForkSafeMutex mutex_;
  List variants_;  // The most recently used first.
};

}  // namespace mir
