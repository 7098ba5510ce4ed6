// Takes the decoder model through a conversation, against plain arithmetic.
#pragma once

#include <mir/decoder.h>
#include <mir/interpreter.h>

#include <cmath>
#include <iterator>
#include <memory>
#include <utility>

#include "check.h"

namespace app {

/// Each token has two elements. Its query is itself, its key twice that, and its value one more.
inline Reals attentionOfLast(const Reals& tokens) {
  const double* query = &tokens[tokens.size() - 2];
  double total = 0;
  Reals sums = {0, 0};
  for (size_t i = 0; i < tokens.size(); i += 2) {
    const double weight = std::exp(2 * (query[0] * tokens[i] + query[1] * tokens[i + 1]));
    total += weight;
    sums[0] += weight * (tokens[i] + 1);
    sums[1] += weight * (tokens[i + 1] + 1);
  }
  return {sums[0] / total, sums[1] / total};
}

/// Feeds one token, and adds it to `tokens`.
inline void checkNextToken(Decoder& decoder, Reals& tokens, const Reals& token) {
  tokens.insert(tokens.end(), token.begin(), token.end());
  const Tensors outputs = decoder.run(Tensors{f32Tensor({1, 1, 2}, token)});
  CHECK(outputs.size() == 1);
  CHECK(hasValues(outputs[0], {1, 1, 2}, attentionOfLast(tokens)));
  CHECK(2 * decoder.length() == std::ssize(tokens));
}

inline void checkDecoding(Graph graph, const std::shared_ptr<const Backend>& backend) {
  const std::vector<Tie> ties = {{"present_key", "past_key"},
                                 {.output = "present_value", .input = "past_value"}};
  const Program program(std::move(graph), backend, evaluateOp, ties);
  Decoder decoder(program);
  CHECK(decoder.length() == 0);

  // Enough for the caches to outgrow their first memory.
  constexpr int kTokens = 70;
  Reals tokens;
  for (int i = 0; i < kTokens; ++i) checkNextToken(decoder, tokens, {std::sin(i), std::cos(3 * i)});

  decoder.rewind(1);
  tokens.resize(2);
  checkNextToken(decoder, tokens, {0.5, -0.25});
  CHECK_REFUSED(decoder.run(Tensors{Tensor(ElementType::F32, {1, 1, 3})}));
  const Tensors caches = {decoder.cache(0), decoder.cache(1)};
  CHECK(hasValues(caches[0], {1, 2, 2}, {0, 2, 1, -0.5}));
  CHECK(hasValues(caches[1], {1, 2, 2}, {1, 2, 1.5, 0.75}));

  Decoder other(program);
  other.setCaches(caches);
  checkNextToken(other, tokens, {-1, 0.5});

  decoder.rewind(0);
  const Tensors batch = decoder.run(Tensors{f32Tensor({2, 1, 2}, {1, 2, 3, 4})});
  CHECK(hasValues(batch[0], {2, 1, 2}, {2, 3, 4, 5}));
}

}  // namespace app
