#pragma once

#include <utility>

#include "mir/program.h"

namespace mir::tools {

/// By the textbook algorithm. A multiply-add counts as two, and any other function as one.
double flopsOf(const Step& step, const Bindings& bindings);

/// The bytes that must be read and written once, and how many of them are weights.
std::pair<double, double> trafficOf(const ObservedStep& observed);

}  // namespace mir::tools
