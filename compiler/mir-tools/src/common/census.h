#pragma once

#include <map>
#include <string>

#include "mir/graph.h"

namespace mir::tools {

/// What a graph and its bodies hold.
struct Census {
  explicit Census(const Graph& graph) { add(graph); }

  /// Those that are neither inputs nor constants.
  size_t operations = 0;
  std::map<std::string, size_t> byKind;
  /// The same without the views.
  std::map<std::string, size_t> workByKind;
  size_t weightBytes = 0;

 private:
  void add(const Graph& graph) {
    for (const Operation* operation : graph.operations()) {
      for (const Body& body : bodiesOf(operation->op())) add(*body);
      if (const auto* constant = operation->as<ops::Constant>()) {
        weightBytes += constant->value.byteSize();
      } else if (operation->as<ops::Input>() == nullptr) {
        const std::string kind(nameOf(operation->op()));
        ++operations;
        ++byKind[kind];
        if (!isView(operation->op())) ++workByKind[kind];
      }
    }
  }
};

}  // namespace mir::tools
