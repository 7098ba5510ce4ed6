#include "mir/session.h"

#include <algorithm>

#include "mir/loading.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"
#include "output_subsets.h"
#include "shared_dimensions.h"
#include "variants.h"

namespace mir {
namespace {

using Overrides = std::map<std::string, Tensor>;

// Moves the initializers that are fed on every run to the end of the inputs.
onnx::Signature withFedInitializers(onnx::Signature signature, std::span<const std::string> fed) {
  for (const std::string& name : fed) {
    const auto found = std::find(signature.overridable.begin(), signature.overridable.end(), name);
    if (found == signature.overridable.end()) continue;
    const auto type = signature.overridableTypes.begin() + (found - signature.overridable.begin());
    signature.inputs.push_back(name);
    signature.inputTypes.push_back(*type);
    signature.overridable.erase(found);
    signature.overridableTypes.erase(type);
  }
  return signature;
}

void describe(const std::vector<NamedValue>& values, std::vector<std::string>& names,
              std::vector<Type>& types) {
  names.clear();
  types.clear();
  for (const auto& [name, value] : values) {
    names.push_back(name);
    types.push_back(value.type());
  }
}

std::shared_ptr<const Backend> checked(std::shared_ptr<const Backend> backend,
                                       const LoadOptions& load) {
  if (!backend) fail("a Session needs a backend");
  // A misspelt pass is refused before a large model is read.
  rulesFor(load, *backend);
  return backend;
}

}  // namespace

class Session::State {
 public:
  State(const ModelSource& model, std::shared_ptr<const Backend> backend, LoadOptions load)
      : load_(std::move(load)),
        backend_(checked(std::move(backend), load_)),
        model_(model),
        variants_(model_, backend_, load_) {
    if (const onnx::Source* declarations = model_.declarations())
      signature_ = withFedInitializers(declarations->signature(), load_.import.fedInitializers);
    std::optional<Graph> graph = usualGraph();
    model_.releaseParse();
    if (!graph) return;
    usual_ = compileRunnable(std::move(*graph), model_.name(), backend_, load_);
    sharedDimensions_ = SharedDimensions(usual_->graph());
    describe(usual_->graph().inputs(), signature_.inputs, signature_.inputTypes);
    describe(usual_->graph().outputs(), signature_.outputs, signature_.outputTypes);
  }

  const OpenModel& model() const { return model_; }
  const onnx::Signature& signature() const { return signature_; }
  const Graph* graph() const { return usual_ ? &usual_->graph() : nullptr; }

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunOptions& options) {
    const std::vector<size_t> asked = positionsOf(options.outputs);
    std::vector<size_t> computed = asked;
    std::sort(computed.begin(), computed.end());
    computed.erase(std::unique(computed.begin(), computed.end()), computed.end());

    std::vector<Tensor> outputs;
    std::shared_ptr<Runnable> subset;
    dispatch(inputs, options.overrides, [&](Runnable& runnable, std::span<const Tensor> all) {
      const bool isPart = !asked.empty() && computed.size() < signature_.outputs.size();
      if (isPart && &runnable == usual_.get()) subset = subsets_.find(runnable, computed, load_);
      outputs = (subset ? *subset : runnable).run(all, options.keepsOutputsOnDevice);
    });
    if (asked.empty()) return outputs;
    std::vector<Tensor> chosen;
    for (const size_t position : asked) {
      const size_t place = std::find(computed.begin(), computed.end(), position) - computed.begin();
      chosen.push_back(outputs[subset ? place : position]);
    }
    return chosen;
  }

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options) {
    if (!options.outputs.empty())
      fail("a run into the caller's tensors takes one for every output");
    dispatch(inputs, options.overrides,
             [&](Runnable& runnable, std::span<const Tensor> all) { runnable.run(all, outputs); });
  }

  void releaseMemory() {
    if (usual_) usual_->releaseMemory();
    subsets_.releaseMemory();
    variants_.releaseMemory();
  }

 private:
  std::vector<size_t> positionsOf(std::span<const std::string> names) const {
    const std::vector<std::string>& all = signature_.outputs;
    std::vector<size_t> positions;
    for (const std::string& name : names) {
      positions.push_back(std::find(all.begin(), all.end(), name) - all.begin());
      if (positions.back() == all.size())
        fail("{}: the model has no output named {}", model_.name(), quote(name));
    }
    return positions;
  }

  std::optional<Graph> usualGraph() const {
    try {
      return model_.graph(load_.import);
    } catch (const onnx::InputsNeeded&) {
      return std::nullopt;
    }
  }

  // As onnxruntime does, it takes a vector of one element where a scalar is declared.
  bool standsForScalar(const Tensor& input, size_t position) const {
    if (input.shape().size() != 1 || input.size() != 1 || input.container() != Container::None ||
        model_.declarations() == nullptr || position >= signature_.inputs.size())
      return false;
    const auto& declared = model_.declarations()->description().inputs;
    return std::any_of(declared.begin(), declared.end(), [&](const onnx::Declaration& each) {
      return each.name == signature_.inputs[position] && each.shape && each.shape->empty();
    });
  }

  void dispatch(std::span<const Tensor> inputs, const Overrides& overrides, const auto& runOn) {
    std::vector<Tensor> adapted;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!standsForScalar(inputs[i], i)) continue;
      if (adapted.empty()) adapted.assign(inputs.begin(), inputs.end());
      adapted[i] = inputs[i].reshaped({});
    }
    if (!adapted.empty()) inputs = adapted;

    const auto runNamed = [&](Runnable& runnable, std::span<const Tensor> all) {
      withErrorContext([&] { return model_.name(); }, [&] { runOn(runnable, all); });
    };
    variants_.countRun();
    const bool clashes = sharedDimensions_.clashIn(inputs);
    if (usual_ && overrides.empty() && !clashes) return runNamed(*usual_, inputs);

    const std::vector<Tensor> all = withOverrides(inputs, overrides);
    Variants::Request request = {.inputs = all};
    for (const auto& [name, value] : overrides) request.fedInitializers.push_back(name);
    try {
      variants_.run(request, [&](Runnable& runnable) { runNamed(runnable, all); });
    } catch (const Error& error) {
      if (clashes) failClash(usual_->graph(), inputs, model_.name(), error);
      throw;
    }
  }

  std::vector<Tensor> withOverrides(std::span<const Tensor> inputs,
                                    const Overrides& overrides) const {
    if (inputs.size() != signature_.inputs.size()) {
      fail("{}: the model takes {} inputs, but {} were given", model_.name(),
           signature_.inputs.size(), inputs.size());
    }
    std::vector<Tensor> all(inputs.begin(), inputs.end());
    for (const auto& [name, value] : overrides) {
      if (std::count(signature_.overridable.begin(), signature_.overridable.end(), name) == 0)
        fail("{}: {} is not an input that has an initializer", model_.name(), quote(name));
      all.push_back(value);
    }
    return all;
  }

  LoadOptions load_;
  std::shared_ptr<const Backend> backend_;
  OpenModel model_;
  onnx::Signature signature_;
  std::shared_ptr<Runnable> usual_;  // Null if the structure depends on the inputs.
  SharedDimensions sharedDimensions_;
  OutputSubsets subsets_;
  Variants variants_;
};

Session::Session(const ModelSource& model, const BackendOptions& backend, const LoadOptions& load)
    : Session(model, createBackend(backend), withPrecision(load, backend.precision)) {}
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
  return state_->run(inputs, RunOptions());
}
void Session::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  state_->run(inputs, outputs, RunOptions());
}
std::vector<Tensor> Session::run(std::span<const Tensor> inputs, const RunOptions& options) const {
  const StopScope stoppable(options.shouldStop);
  return state_->run(inputs, options);
}
void Session::run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                  const RunOptions& options) const {
  const StopScope stoppable(options.shouldStop);
  state_->run(inputs, outputs, options);
}
void Session::releaseMemory() const { state_->releaseMemory(); }

struct SessionModel {
  static const OpenModel& of(const Session& session) { return session.state_->model(); }
};

const OpenModel& modelOf(const Session& session) { return SessionModel::of(session); }

}  // namespace mir
