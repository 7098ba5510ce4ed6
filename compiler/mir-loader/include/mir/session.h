#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mir/backend.h"
#include "mir/loader.h"
#include "mir/stopping.h"

namespace mir {

struct BackendOptions {
  /// "cpu", "cuda" or "interpreter".
  std::string name = "cpu";
  /// 0 uses every CPU that the process may run on.
  int threads = 0;
  /// "f32", "bf16", "f16" or "tf32". Empty computes in the model's own types. "int8" and "int4" are
  /// no matter for the backend: a Session takes them for LoadOptions::quantize.
  std::string precision = {};
  /// For "cuda": see CudaOptions::stream.
  void* stream = nullptr;
};

/// The interpreter's Backend declines every step; a Session uses no plan for it at all.
std::shared_ptr<const Backend> createBackend(const BackendOptions& options);

/// Settings for one run.
struct RunOptions {
  /// Once it returns true, the run throws Stopped. Without one, a run can't be stopped.
  StopCheck shouldStop = {};
  /// Values in place of the initializers that the signature lists as overridable. Each new set of
  /// names costs a compilation.
  std::map<std::string, Tensor> overrides = {};
  /// Leaves the outputs that a run returns in the memory of the backend's device.
  bool keepsOutputsOnDevice = false;
  /// The names of the outputs to compute, in the order in which to give them. Empty gives all. Each
  /// new set costs a compilation.
  std::vector<std::string> outputs = {};
};

/// A model that is ready to run. Any number of threads may call `run` at once.
///
/// It is compiled once for all sizes. A model whose structure depends on its inputs, as when axes
/// arrive as an input, is instead compiled once for each structure, and the last few are kept. It
/// stays the same model if its files are deleted, or replaced by a rename.
class Session {
 public:
  explicit Session(const ModelSource& model, const BackendOptions& backend = {},
                   const LoadOptions& load = {});
  /// Runs on a backend of the caller's own.
  Session(const ModelSource& model, std::shared_ptr<const Backend> backend,
          const LoadOptions& load);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const std::vector<std::string>& inputNames() const;
  const std::vector<std::string>& outputNames() const;
  /// The same names, with their element types and containers.
  const onnx::Signature& signature() const;
  /// Null if the model is compiled only when its inputs are known.
  const Graph* graph() const;

  /// Inputs and outputs are in the order of their names.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  /// Writes straight into the caller's tensors, which must have the outputs' types and overlap
  /// neither the inputs nor each other.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const;
  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunOptions& options) const;
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
           const RunOptions& options) const;

  /// Frees the arenas that no run is using. The next run allocates one again.
  void releaseMemory() const;

 private:
  friend struct SessionModel;
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace mir
