#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mir/onnx/node.h"
#include "mir/support/format.h"

/// Reading a node's inputs and attributes, with a message for the user if they are wrong.
namespace mir::onnx {

/// A row for com.microsoft, whose operators gain attributes without a new version. So a node is
/// refused if it has any but these.
Converter microsoft(std::string name, std::function<Results(const Node&)> lower,
                    std::vector<std::string_view> attributes = {});

/// Makes a negative axis count from the end. Throws if it is out of range.
inline int64_t normalisedAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

inline Axes normalisedAxes(Axes axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalisedAxis(axis, rank);
  return axes;
}

/// The node's input, which must have this rank.
inline Value inputOfRank(const Node& node, size_t index, int64_t rank) {
  const Value x = node.input(index);
  if (x.rank() != rank)
    fail("input {} must have rank {}, but it has type {}", quote(x.name()), rank,
         x.type().toString());
  return x;
}

/// A text attribute that must be one of `words`. It is the first if it is missing.
std::string choiceOf(const Node& node, const char* attribute,
                     const std::vector<std::string>& words);

/// The same, but gives what the word means.
template <class T>
T choiceOf(const Node& node, const char* attribute,
           std::initializer_list<std::pair<const char*, T>> meanings) {
  std::vector<std::string> words;
  for (const auto& meaning : meanings) words.emplace_back(meaning.first);
  const std::string given = choiceOf(node, attribute, words);
  const auto isGiven = [&](const auto& meaning) { return given == meaning.first; };
  return std::find_if(meanings.begin(), meanings.end(), isGiven)->second;
}

/// An input of one element that must be known at compile time.
inline int64_t constantInteger(const Node& node, size_t index) {
  return node.constant(index).reshaped({}).toIntegers()[0];
}

/// Throws if the node sets one of these integer attributes to more than 0.
void refuseFlags(const Node& node, std::initializer_list<const char*> names);

inline void requireEqual(const Node& node, const Dim& a, const Dim& b, std::string what) {
  node.graph().require({a, Requirement::Relation::Equal, b, std::move(what)});
}

/// Refuses each run in which the bool scalar is false, or the model if it always is.
void requireAtRunTime(const Node& node, Value condition, std::string what);

}  // namespace mir::onnx
