#include "mir/decoder_session.h"

#include <algorithm>
#include <utility>

#include "decoding/adapted_graph.h"
#include "decoding/sampler.h"
#include "decoding/stop_tokens.h"
#include "mir/decoder.h"
#include "mir/interpreter.h"
#include "mir/language_model.h"
#include "mir/loading.h"
#include "mir/runtime/compilation.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/arithmetic.h"
#include "mir/support/format.h"

namespace mir {
namespace {

// A long prompt goes in chunks, so that its memory stays flat, and few of its keys are masked.
constexpr int64_t kChunkTokens = 192;

std::vector<Tie> tiesOf(const Graph& graph, const DecoderOptions& options) {
  if (options.ties) return *options.ties;
  std::vector<Tie> ties = tiesByName(graph);
  if (ties.empty()) fail("no 'present' output matches a 'past' input by name; give `ties`");
  return ties;
}

Tensor converted(const Tensor& tensor, ElementType to) {
  return tensor.element() == to ? tensor : evaluateOp(ops::Cast{to}, {&tensor, 1})[0];
}

ElementType elementOfInput(const Graph& graph, const std::string& name) {
  const auto isIt = [&](const NamedValue& input) { return input.name == name; };
  return std::find_if(graph.inputs().begin(), graph.inputs().end(), isIt)->value.element();
}

// What the sessions of one model share.
struct CompiledDecoder {
  CompiledDecoder(Graph loaded, const std::filesystem::path& file,
                  const std::shared_ptr<const Backend>& backend, const LoadOptions& load,
                  const DecoderOptions& options)
      : path(std::filesystem::absolute(file)),
        graph(std::move(loaded)),
        ties(tiesOf(graph, options)),
        language(LanguageModel::find(graph, ties)),
        adaptation{
            .logits = language ? language->logitsOfEachToken() : Value(),
            .narrowedCaches = std::span(ties).first(options.usesFloat16Caches ? ties.size() : 0)},
        program(compileProgram(adaptedGraph(graph, adaptation), backend, evaluateOp,
                               {.lowering = rulesFor(load, *backend).lowering, .ties = ties})) {}

  std::filesystem::path path;
  Graph graph;
  std::vector<Tie> ties;
  std::optional<LanguageModel> language;
  Adaptation adaptation;
  Program program;
};

}  // namespace

class DecoderSession::State {
 public:
  explicit State(std::shared_ptr<const CompiledDecoder> model)
      : model_(std::move(model)), decoder_(model_->program) {}

  const std::shared_ptr<const CompiledDecoder>& model() const { return model_; }
  int64_t length() const { return decoder_.length() + std::ssize(pending_); }

  // Returns the token that follows the ids.
  int64_t extend(std::span<const int64_t> ids, const Sampler& sampler) {
    const std::vector<int64_t> before = pending_;
    const int64_t lengthBefore = decoder_.length();
    try {
      append(ids);
      if (pending_.empty()) fail("generate needs at least one token to go on from");
      const Tensor logits = converted(feedPending(1), ElementType::F32);
      if (logits.size() == 0) fail("the model gives no logits");
      const auto last = logits.elements<float>().last(logits.shape().back());
      pending_ = {sampler.choose(last, decoder_.length())};
      return pending_[0];
    } catch (...) {
      decoder_.rewind(lengthBefore);
      pending_ = before;
      throw;
    }
  }

  void append(std::span<const int64_t> ids) {
    const int64_t vocabulary = language().vocabulary();
    for (const int64_t id : ids) {
      if (id < 0 || id >= vocabulary) fail("the token id {} is not in the model's vocabulary", id);
    }
    pending_.insert(pending_.end(), ids.begin(), ids.end());
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    const size_t expected = model_->graph.inputs().size() - model_->ties.size();
    if (inputs.size() != expected)
      fail("the model has {} inputs that aren't tied, but {} were given", expected, inputs.size());
    feedPending(0);
    if (!model_->adaptation.logits) return decoder_.run(inputs);
    const Extents& ids = inputs[language().idsPosition()].shape();
    return runKeeping(ids.size() == 2 ? ids[1] : 0, {inputs.begin(), inputs.end()});
  }

  void rewind(int64_t to) {
    if (to < 0 || to > length()) fail("a cache of length {} can't be rewound to {}", length(), to);
    decoder_.rewind(std::min(to, decoder_.length()));
    pending_.resize(to - decoder_.length());
  }

  std::vector<Tensor> caches() {
    feedPending(0);
    std::vector<Tensor> caches;
    for (const Tie& tie : model_->ties) {
      caches.push_back(
          converted(decoder_.cache(caches.size()), elementOfInput(model_->graph, tie.input)));
    }
    return caches;
  }

  void setCaches(std::span<const Tensor> given) {
    std::vector<Tensor> caches(given.begin(), given.end());
    for (size_t i = 0; i < std::min(caches.size(), model_->ties.size()); ++i) {
      const std::string& name = model_->ties[i].input;
      if (!caches[i].isOnDevice() && caches[i].element() == elementOfInput(model_->graph, name))
        caches[i] = converted(caches[i], elementOfInput(model_->program.graph(), name));
    }
    decoder_.setCaches(caches);
    pending_.clear();
  }

 private:
  const LanguageModel& language() const {
    if (!model_->language)
      fail("generate needs a model with an input such as 'input_ids', and an output 'logits'");
    return *model_->language;
  }

  // The logits are those of the last `kept` positions, or of more.
  std::vector<Tensor> runKeeping(int64_t kept, std::vector<Tensor> inputs) {
    if (model_->adaptation.logits) inputs.emplace_back(ElementType::Bool, Extents{0, kept});
    return decoder_.run(inputs);
  }

  Tensor feedPending(int64_t kept) {
    Tensor logits;
    while (!pending_.empty()) {
      const int64_t waiting = std::ssize(pending_);
      const int64_t chunks = ceilDivide(waiting, kChunkTokens);
      const int64_t count = language().takesOneToken() ? 1 : ceilDivide(waiting, chunks);
      std::vector<Tensor> inputs =
          language().inputsFor(std::span(pending_).first(count), decoder_.length());
      const int64_t wanted = count == waiting ? kept : 0;
      logits = runKeeping(wanted, std::move(inputs))[language().logitsPosition()];
      pending_.erase(pending_.begin(), pending_.begin() + count);
    }
    return logits;
  }

  std::shared_ptr<const CompiledDecoder> model_;
  Decoder decoder_;
  // The tokens that the caches lack. The last that was generated waits for whatever comes next.
  std::vector<int64_t> pending_;
};

DecoderSession::DecoderSession(const ModelSource& model, const BackendOptions& backend,
                               const LoadOptions& load, const DecoderOptions& options) {
  const std::shared_ptr<const Backend> target = createBackend(backend);
  Graph graph = loadGraph(model, withPrecision(load, backend.precision));
  const auto compile = [&] {
    return std::make_unique<State>(
        std::make_shared<CompiledDecoder>(std::move(graph), model.path(), target, load, options));
  };
  state_ = withErrorContext([&] { return model.name(); }, compile);
}

DecoderSession::DecoderSession(std::unique_ptr<State> state) : state_(std::move(state)) {}
DecoderSession::DecoderSession(DecoderSession&&) noexcept = default;
DecoderSession& DecoderSession::operator=(DecoderSession&&) noexcept = default;
DecoderSession::~DecoderSession() = default;

DecoderSession DecoderSession::fresh() const {
  return DecoderSession(std::make_unique<State>(state_->model()));
}

const Graph& DecoderSession::graph() const { return state_->model()->graph; }
const std::vector<Tie>& DecoderSession::ties() const { return state_->model()->ties; }

std::vector<int64_t> DecoderSession::generate(std::span<const int64_t> ids, int64_t maxNewTokens,
                                              const GenerateOptions& options) {
  if (maxNewTokens < 0) fail("there can't be {} new tokens", maxNewTokens);
  const Sampler sampler(options);
  const std::vector<int64_t> stop = options.stop ? *options.stop : stopTokens();
  const StopScope stoppable(options.shouldStop);
  if (maxNewTokens == 0) state_->append(ids);
  std::vector<int64_t> tokens;
  while (std::ssize(tokens) < maxNewTokens) {
    tokens.push_back(state_->extend(std::exchange(ids, {}), sampler));
    if (options.onToken && !options.onToken(tokens.back())) break;
    if (std::find(stop.begin(), stop.end(), tokens.back()) != stop.end()) break;
  }
  return tokens;
}

std::vector<int64_t> DecoderSession::stopTokens() const {
  return readStopTokens(state_->model()->path);
}

std::vector<Tensor> DecoderSession::run(std::span<const Tensor> inputs,
                                        const StopCheck& shouldStop) {
  const StopScope stoppable(shouldStop);
  return state_->run(inputs);
}

int64_t DecoderSession::length() const { return state_->length(); }
void DecoderSession::rewind(int64_t length) { state_->rewind(length); }
std::vector<Tensor> DecoderSession::caches() { return state_->caches(); }
void DecoderSession::setCaches(std::span<const Tensor> caches) { state_->setCaches(caches); }

}  // namespace mir
