#pragma once

#include <string>
#include <string_view>

#include "mir/passes.h"

namespace mir {

inline constexpr std::string_view kSkipPaddingRule = "skip-padding";
/// A reason that holds this says that the flag would let the rule fire.
inline constexpr std::string_view kSkipPaddingFlag = "--skip-padding";

/// The lowering rule that computes only the tokens on which a result depends, packed end to end. It
/// changes no result.
Rule skipPaddingRule();

/// Makes the results independent of padded positions, so that the rule can fire: those are 0 in the
/// outputs, and left out of dynamic ranges. Returns why that can't be done, or "".
std::string hidePadding(Graph& graph);

}  // namespace mir
