#include "mir/session.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "mir/interpreter.h"
#include "mir/program.h"
#include "mir/support/format.h"

namespace mir {
namespace {

// One graph, and the idle contexts that callers take turns with.
class Runnable {
 public:
  Runnable(Graph graph, const std::shared_ptr<const Backend>& backend) {
    if (backend->name() == "interpreter") {
      interpreted_ = std::move(graph);
    } else {
      program_.emplace(std::move(graph), backend, evaluateOp);
    }
  }

  const Graph& graph() const { return program_ ? program_->graph() : interpreted_; }

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    if (!program_) return interpret(interpreted_, inputs);
    Context context = takeContext();
    std::vector<Tensor> outputs = context.run(inputs);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(context));
    return outputs;
  }

 private:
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

Tensor copyOf(const Tensor& tensor) {
  if (tensor.isOnDevice()) fail("an input that decides the model's structure must be on the host");
  Tensor copy(tensor.element(), tensor.shape());
  std::copy_n(tensor.data(), tensor.byteSize(), copy.data());
  return copy;
}

}  // namespace

class Session::State {
 public:
  State(std::filesystem::path path, const BackendOptions& backend, LoadOptions load)
      : path_(std::move(path)), load_(std::move(load)), backend_(createBackend(backend)) {
    try {
      general_ = compile(load_);
      for (const NamedValue& input : general_->graph().inputs())
        signature_.inputs.push_back(input.name);
      for (const NamedValue& output : general_->graph().outputs())
        signature_.outputs.push_back(output.name);
    } catch (const onnx::InputsNeeded&) {
      signature_ = onnx::readSignature(path_);
    }
  }

  const onnx::Signature& signature() const { return signature_; }
  const Graph* graph() const { return general_ ? &general_->graph() : nullptr; }

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    const std::shared_ptr<Runnable> runnable = general_ ? general_ : specialisedFor(inputs);
    return withErrorContext([&] { return path_.string(); }, [&] { return runnable->run(inputs); });
  }

 private:
  struct Specialised {
    onnx::ImportOptions pins;
    std::shared_ptr<Runnable> runnable;
  };

  std::shared_ptr<Runnable> compile(const LoadOptions& options) const {
    Graph graph = loadGraph(path_, options);
    return withErrorContext([&] { return path_.string(); },
                            [&] { return std::make_shared<Runnable>(std::move(graph), backend_); });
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
      fail("{}: the model takes {} inputs, but {} were given", path_.string(), names.size(),
           inputs.size());
    }
    const std::scoped_lock lock(mutex_);
    for (const Specialised& earlier : specialised_) {
      if (suits(earlier.pins, inputs)) return earlier.runnable;
    }
    LoadOptions options = load_;
    for (size_t i = 0; i < inputs.size(); ++i)
      options.import.pinnedShapes[names[i]] = inputs[i].shape();
    while (true) {
      try {
        specialised_.push_front({options.import, compile(options)});
        break;
      } catch (const onnx::InputsNeeded& needed) {
        const size_t before = options.import.pinnedValues.size();
        for (size_t i = 0; i < inputs.size(); ++i) {
          if (std::count(needed.names().begin(), needed.names().end(), names[i]) == 0) continue;
          options.import.pinnedValues[names[i]] = copyOf(inputs[i]);
        }
        if (options.import.pinnedValues.size() == before) throw;
      }
    }
    constexpr size_t kMostKept = 4;
    if (specialised_.size() > kMostKept) specialised_.pop_back();
    return specialised_.front().runnable;
  }

  std::filesystem::path path_;
  LoadOptions load_;
  std::shared_ptr<const Backend> backend_;
  onnx::Signature signature_;
  std::shared_ptr<Runnable> general_;
  std::mutex mutex_;
  std::deque<Specialised> specialised_;
};

Session::Session(const std::filesystem::path& path, const BackendOptions& backend,
                 const LoadOptions& load)
    : state_(std::make_unique<State>(path, backend, load)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<std::string>& Session::inputNames() const { return state_->signature().inputs; }
const std::vector<std::string>& Session::outputNames() const { return state_->signature().outputs; }
const Graph* Session::graph() const { return state_->graph(); }
std::vector<Tensor> Session::run(std::span<const Tensor> inputs) const {
  return state_->run(inputs);
}

}  // namespace mir
