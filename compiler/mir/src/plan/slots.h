#pragma once

#include "mir/plan/memory_plan.h"

namespace mir {

/// Gives each scratch buffer a slot that no buffer with an overlapping lifetime has. Slots are
/// chosen once, from symbolic sizes, so that binding a shape only has to add up their sizes.
void assignSlots(MemoryPlan& plan);

}  // namespace mir
