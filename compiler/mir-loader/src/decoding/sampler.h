#pragma once

#include <span>

#include "mir/decoder_session.h"

namespace mir {

/// Chooses a token from its logits.
class Sampler {
 public:
  /// Throws if an option is out of range.
  explicit Sampler(const GenerateOptions& options);

  int64_t choose(std::span<const float> logits, int64_t position) const;

 private:
  double draw(int64_t position) const;

  double temperature_;
  int64_t topK_;
  double topP_;
  uint64_t seed_ = 0;
};

}  // namespace mir
