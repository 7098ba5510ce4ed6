#include "mir/session.h"

#include <deque>
#include <mutex>

#include "mir/loading.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"
#include "runnable.h"

namespace mir {

class Session::State {
 public:
  State(ModelSource model, std::shared_ptr<const Backend> backend, LoadOptions load)
      : model_(std::move(model)), load_(std::move(load)), backend_(std::move(backend)) {
    if (!backend_) fail("a Session needs a backend");
    try {
      general_ = loadForAnyInputs();
      for (const NamedValue& input : general_->graph().inputs()) {
        signature_.inputs.push_back(input.name);
        signature_.inputTypes.push_back(input.value.type());
      }
      for (const NamedValue& output : general_->graph().outputs()) {
        signature_.outputs.push_back(output.name);
        signature_.outputTypes.push_back(output.value.type());
      }
    } catch (const onnx::InputsNeeded&) {
      signature_ = onnx::readSignature(model_.path());
    }
  }

  const onnx::Signature& signature() const { return signature_; }
  const Graph* graph() const { return general_ ? &general_->graph() : nullptr; }

  auto run(std::span<const Tensor> inputs, auto... outputs) {
    const std::shared_ptr<Runnable> runnable = general_ ? general_ : specialisedFor(inputs);
    return withErrorContext([&] { return model_.name(); },
                            [&] { return runnable->run(inputs, outputs...); });
  }

  void releaseMemory() {
    if (general_) general_->releaseMemory();
    const std::scoped_lock lock(mutex_);
    for (const Specialised& each : specialised_) each.runnable->releaseMemory();
  }

 private:
  struct Specialised {
    onnx::ImportOptions pins;
    std::shared_ptr<Runnable> runnable;
  };

  std::shared_ptr<Runnable> loadForAnyInputs() const {
    if (isInterpreter(*backend_)) return std::make_shared<Runnable>(loadGraph(model_, load_));
    return std::make_shared<Runnable>(loadProgram(model_, backend_, load_));
  }

  // For a graph as it was imported.
  std::shared_ptr<Runnable> compile(Graph graph) const {
    if (!isInterpreter(*backend_))
      return std::make_shared<Runnable>(compileGraph(std::move(graph), backend_, load_));
    runPasses(graph, rulesFor(load_), load_);
    return std::make_shared<Runnable>(std::move(graph));
  }

  bool suits(const onnx::ImportOptions& pins, std::span<const Tensor> inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto value = pins.pinnedValues.find(signature_.inputs[i]);
      if (pins.pinnedShapes.at(signature_.inputs[i]) != inputs[i].shape()) return false;
      if (value != pins.pinnedValues.end() &&
          (inputs[i].isOnDevice() || value->second != inputs[i]))
        return false;
    }
    return true;
  }

  std::shared_ptr<Runnable> specialisedFor(std::span<const Tensor> inputs) {
    const std::vector<std::string>& names = signature_.inputs;
    if (inputs.size() != names.size()) {
      fail("{}: the model takes {} inputs, but {} were given", model_.name(), names.size(),
           inputs.size());
    }
    const std::scoped_lock lock(mutex_);
    for (const Specialised& earlier : specialised_) {
      if (suits(earlier.pins, inputs)) return earlier.runnable;
    }
    onnx::ImportOptions pins = load_.import;
    for (size_t i = 0; i < inputs.size(); ++i) pins.pinnedShapes[names[i]] = inputs[i].shape();
    Graph graph = importAndPin(model_, inputs, pins);
    std::shared_ptr<Runnable> runnable =
        withErrorContext([&] { return model_.name(); }, [&] { return compile(std::move(graph)); });
    specialised_.push_front({std::move(pins), std::move(runnable)});
    constexpr size_t kMostKept = 4;
    if (specialised_.size() > kMostKept) specialised_.pop_back();
    return specialised_.front().runnable;
  }

  ModelSource model_;
  LoadOptions load_;
  std::shared_ptr<const Backend> backend_;
  onnx::Signature signature_;
  std::shared_ptr<Runnable> general_;
  std::mutex mutex_;
  std::deque<Specialised> specialised_;
};

Session::Session(const ModelSource& model, const BackendOptions& backend, const LoadOptions& load)
    : Session(model, createBackend(backend), load) {}
Session::Session(const ModelSource& model, std::shared_ptr<const Backend> backend,
                 const LoadOptions& load)
    : state_(std::make_unique<State>(model, std::move(backend), load)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<std::string>& Session::inputNames() const { return state_->signature().inputs; }
const std::vector<std::string>& Session::outputNames() const { return state_->signature().outputs; }
const onnx::Signature& Session::signature() const { return state_->signature(); }
const Graph* Session::graph() const { return state_->graph(); }
std::vector<Tensor> Session::run(std::span<const Tensor> inputs) const {
  return state_->run(inputs);
}
void Session::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  state_->run(inputs, outputs);
}
std::vector<Tensor> Session::run(std::span<const Tensor> inputs, const RunOptions& options) const {
  const StopScope stoppable(options.shouldStop);
  return state_->run(inputs);
}
void Session::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                  const RunOptions& options) const {
  const StopScope stoppable(options.shouldStop);
  state_->run(inputs, outputs);
}
void Session::releaseMemory() const { state_->releaseMemory(); }

}  // namespace mir
