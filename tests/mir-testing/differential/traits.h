#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "random_case.h"

namespace mir::test {

/// The name of everything that `traitsOf` looks for.
const std::vector<std::string_view>& allTraits();

/// What the graph holds and what its runs do, of the things that plain networks lack. A graph with
/// control flow or extents from data is interpreted, so this throws if the interpreter does.
std::set<std::string_view> traitsOf(const RandomCase& random);

}  // namespace mir::test
