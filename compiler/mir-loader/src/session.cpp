#include "mir/session.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "mir/interpreter.h"
#include "mir/loading.h"
#include "mir/program.h"
#include "mir/support/format.h"

namespace mir {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  const std::less<> before;
  return a.byteSize() > 0 && b.byteSize() > 0 && before(a.data(), b.data() + b.byteSize()) &&
         before(b.data(), a.data() + a.byteSize());
}

// One graph, and the idle contexts that callers take turns with.
class Runnable {
 public:
  explicit Runnable(Program program) : program_(std::move(program)) {}
  explicit Runnable(Graph interpreted) : interpreted_(std::move(interpreted)) {}

  const Graph& graph() const { return program_ ? program_->graph() : interpreted_; }

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    std::vector<Tensor> outputs;
    if (program_) {
      withContext([&](Context& context) { outputs = context.run(inputs); });
    } else {
      outputs = interpret(interpreted_, inputs);
    }
    // A container's items may be the caller's inputs, or weights that are mapped read-only.
    for (Tensor& output : outputs) {
      if (output.container() != Container::None) output = output.clone();
    }
    return outputs;
  }

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    const std::vector<NamedValue>& declared = graph().outputs();
    if (outputs.size() != declared.size())
      fail("the model has {} outputs, but {} were given", declared.size(), outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto overlaps = [&](const Tensor& other) { return overlap(outputs[i], other); };
      if (std::any_of(inputs.begin(), inputs.end(), overlaps) ||
          std::any_of(outputs.data(), &outputs[i], overlaps)) {
        fail("output {} overlaps an input or another output", quote(declared[i].name));
      }
    }
    if (program_) return withContext([&](Context& context) { context.run(inputs, outputs); });

    const std::vector<Tensor> results = interpret(interpreted_, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (results[i].container() != Container::None)
        fail("output {} is a container, which can't be written in place", quote(declared[i].name));
      if (outputs[i].isOnDevice() || outputs[i].type() != results[i].type()) {
        fail("output {} has type {}, but {} on the host is needed", quote(declared[i].name),
             outputs[i].type().toString(), results[i].type().toString());
      }
      std::copy_n(results[i].data(), results[i].byteSize(), outputs[i].data());
    }
  }

  void releaseMemory() {
    const std::scoped_lock lock(mutex_);
    idle_.clear();
  }

 private:
  void withContext(const auto& use) {
    Context context = takeContext();
    use(context);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(context));
  }

  Context takeContext() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return Context(*program_);
    Context context = std::move(idle_.back());
    idle_.pop_back();
    return context;
  }

  Graph interpreted_;
  std::optional<Program> program_;
  std::mutex mutex_;
  std::vector<Context> idle_;
};

}  // namespace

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
void Session::releaseMemory() const { state_->releaseMemory(); }

}  // namespace mir
