#include "decoding/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "mir/support/format.h"

namespace mir {
namespace {

struct Candidate {
  double weight;
  int64_t token;
};

bool isLikelier(const Candidate& a, const Candidate& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
}

double totalOf(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

// The position of the first with which the weights add up to `sum`, or else of the last.
size_t reach(std::span<const Candidate> candidates, double sum) {
  size_t i = 0;
  for (; i + 1 < candidates.size(); ++i) {
    sum -= candidates[i].weight;
    if (sum <= 0) break;
  }
  return i;
}

void keepNucleus(std::vector<Candidate>& candidates, double share) {
  const double total = totalOf(candidates);
  // Together, those below this fall short of what is left out, so they needn't be sorted.
  const double least = (1 - share) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight < least; });
  std::sort(candidates.begin(), candidates.end(), isLikelier);
  candidates.resize(reach(candidates, share * total) + 1);
}

}  // namespace

Sampler::Sampler(const GenerateOptions& options)
    : temperature_(options.temperature.value_or(options.topK || options.topP ? 1 : 0)),
      topK_(options.topK.value_or(INT64_MAX)),
      topP_(options.topP.value_or(1)) {
  if (!std::isfinite(temperature_) || temperature_ < 0)
    fail("the temperature must be 0 or more, not {}", temperature_);
  if (topK_ < 1) fail("top-k must be 1 or more, not {}", topK_);
  if (std::isnan(topP_) || topP_ <= 0 || topP_ > 1)
    fail("top-p must be above 0 and at most 1, not {}", topP_);
  if (temperature_ > 0) seed_ = options.seed ? *options.seed : std::random_device()();
}

int64_t Sampler::choose(std::span<const float> logits, int64_t position) const {
  int64_t best = 0;
  float largest = -HUGE_VALF;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= largest) continue;
    if (std::isnan(logits[token])) fail("the logits for position {} hold NaN", position);
    best = token;
    largest = logits[token];
  }
  if (temperature_ == 0 || std::isinf(largest)) return best;

  std::vector<Candidate> candidates;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    const double weight = std::exp((static_cast<double>(logits[token]) - largest) / temperature_);
    if (weight > 0) candidates.push_back({weight, token});
  }
  if (topK_ < std::ssize(candidates)) {
    std::partial_sort(candidates.begin(), candidates.begin() + topK_, candidates.end(), isLikelier);
    candidates.resize(topK_);
  }
  if (topP_ < 1) keepNucleus(candidates, topP_);
  return candidates[reach(candidates, draw(position) * totalOf(candidates))].token;
}

// From 0 up to 1. The standard fixes the engine's numbers, but not those of its distributions.
double Sampler::draw(int64_t position) const {
  std::seed_seq sequence = {seed_, seed_ >> 32, static_cast<uint64_t>(position)};
  std::mt19937 engine(sequence);
  return std::ldexp(static_cast<double>(engine()), -32);
}

}  // namespace mir
