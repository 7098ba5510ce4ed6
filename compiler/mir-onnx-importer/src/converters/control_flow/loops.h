#pragma once

#include "translation/subgraphs.h"

/// The two ways to repeat a body.
namespace mir::onnx {

/// Given the states and one slice of each scanned value, returns the next states and then the
/// slices of any stacked results.
using ScanStep = std::function<Results(BodyBuilder& body, std::span<const Value> states,
                                       std::span<const Value> slices)>;

/// An ops::Scan. Returns the last states, and then the stacked results.
Results buildScan(const Node& node, const std::vector<Value>& states,
                  const std::vector<Value>& scanned, const ScanStep& step);

/// Returns whether to go on, the next states, and then the slices of any stacked results. It may be
/// called several times, each with a new body, until the states' types settle.
using LoopStep =
    std::function<Results(BodyBuilder& body, Value trip, std::span<const Value> states)>;

/// An ops::Scan if the shapes and the number of trips allow it, and otherwise an ops::Loop. Throws
/// if one body can't serve every trip.
Results buildWholeLoop(const Node& node, Value mostTrips, Value condition,
                       std::vector<Value> states, const LoopStep& step);

/// The same, after as many trips as need a body of their own.
Results buildLoop(const Node& node, Value mostTrips, Value condition, std::vector<Value> states,
                  const LoopStep& step);

}  // namespace mir::onnx
