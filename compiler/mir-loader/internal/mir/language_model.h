#pragma once

#include <optional>
#include <span>
#include <vector>

#include "mir/plan.h"

namespace mir {

/// Those of outputs named "present..." to inputs named "past..." or "past_key_values...".
std::vector<Tie> tiesByName(const Graph& graph);

/// What a decoder's inputs and outputs mean, as their names and types tell. Positions count those
/// that aren't tied.
class LanguageModel {
 public:
  /// Nothing unless it takes token ids and gives logits.
  static std::optional<LanguageModel> find(const Graph& graph, std::span<const Tie> ties);

  size_t idsPosition() const { return idsPosition_; }
  size_t logitsPosition() const { return logitsPosition_; }
  /// The largest integer, if the logits don't tell.
  int64_t vocabulary() const { return logits_.extent(-1).constant().value_or(INT64_MAX); }
  bool takesOneToken() const { return inputs_[idsPosition_].value.extent(1) == 1; }
  /// The logits, if they have a row for each of any number of tokens.
  Value logitsOfEachToken() const;

  /// For one sequence, of which the caches hold `length` tokens.
  std::vector<Tensor> inputsFor(std::span<const int64_t> ids, int64_t length) const;

 private:
  std::vector<NamedValue> inputs_;
  Value logits_;
  size_t idsPosition_ = 0;
  size_t logitsPosition_ = 0;
};

}  // namespace mir
