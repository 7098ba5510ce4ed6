#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mir/session.h"

namespace mir {

struct DecoderOptions {
  /// By default, each output with "present" in its name is tied to the input that has "past" or
  /// "past_key_values" there.
  std::optional<std::vector<Tie>> ties = {};
  /// Keeps float32 caches in float16, which halves them and rounds what they hold.
  bool usesFloat16Caches = false;
};

/// Generation is greedy unless one of the first three is set.
struct GenerateOptions {
  /// Divides the logits. 0 is greedy.
  std::optional<double> temperature = {};
  /// Samples from this many of the likeliest tokens.
  std::optional<int64_t> topK = {};
  /// Samples from the fewest of those whose probabilities add up to this share.
  std::optional<double> topP = {};
  /// With one, a draw depends only on the seed and the token's position.
  std::optional<uint64_t> seed = {};
  /// The tokens after which it ends. By default they are the session's `stopTokens`.
  std::optional<std::vector<int64_t>> stop = {};
  /// Is given each token as it is made. False ends the generation.
  std::function<bool(int64_t)> onToken = {};
  /// Once it returns true, the call throws Stopped.
  StopCheck shouldStop = {};
};

/// A model with caches, ready to run step by step or to generate tokens. The caches start empty and
/// grow in place. Not for use by two threads at once.
class DecoderSession {
 public:
  explicit DecoderSession(const ModelSource& model, const BackendOptions& backend = {},
                          const LoadOptions& load = {}, const DecoderOptions& options = {});
  DecoderSession(DecoderSession&&) noexcept;
  DecoderSession& operator=(DecoderSession&&) noexcept;
  ~DecoderSession();

  /// Another with empty caches, which shares the compiled model. Any thread may call this.
  DecoderSession fresh() const;

  /// The model as it was loaded, with the caches among its inputs and outputs.
  const Graph& graph() const;
  const std::vector<Tie>& ties() const;

  /// Adds `ids` to the one sequence that the caches hold, and then up to `maxNewTokens` of the
  /// model's own, which it returns. They include the stop token, if it met one. `ids` may be empty
  /// right after another call. If it throws before the first token, the caches are as they were.
  std::vector<int64_t> generate(std::span<const int64_t> ids, int64_t maxNewTokens,
                                const GenerateOptions& options = {});
  /// The `eos_token_id` of the configuration beside the model, if there is one.
  std::vector<int64_t> stopTokens() const;

  /// One step, as Decoder::run makes it.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const StopCheck& shouldStop = {});

  /// How many positions it holds, with all that it has generated.
  int64_t length() const;
  /// Forgets all after the first `length` positions. After 0, the batch size may change too.
  void rewind(int64_t length);
  /// Host tensors of the model's own types, in the order of the ties.
  std::vector<Tensor> caches();
  void setCaches(std::span<const Tensor> caches);

 private:
  class State;
  explicit DecoderSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace mir
