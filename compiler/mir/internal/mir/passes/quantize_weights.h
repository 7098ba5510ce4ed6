#pragma once

#include <functional>

#include "mir/passes.h"

namespace mir {

struct WeightQuantization {
  /// 8, or 4 for the weights of products.
  int bits = 8;
  /// Is asked about each layer that could be quantised.
  std::function<bool(const Operation&)> keepsInFloat = [](const Operation&) { return false; };
};

/// The rule that quantises a float model. It changes the results, so it is no standard rule, and it
/// must run apart from those, which would expand some of its weights again.
Rule quantizingRule(WeightQuantization options, Evaluator evaluator);

}  // namespace mir
