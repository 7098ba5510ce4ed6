#include "reading/node_order.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "mir/support/format.h"
#include "reading/model_file.h"

namespace mir::onnx {

std::vector<std::string_view> capturesOf(const proto::NodeProto& node) {
  std::vector<std::string_view> names;
  for (const proto::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    std::unordered_set<std::string_view> own;
    std::vector<std::string_view> read;
    for (const auto& input : attribute.g().input()) own.insert(input.name());
    for (const auto& initializer : attribute.g().initializer()) own.insert(initializer.name());
    for (const auto& output : attribute.g().output()) read.emplace_back(output.name());
    for (const proto::NodeProto& inner : attribute.g().node()) {
      own.insert(inner.output().begin(), inner.output().end());
      for (const std::string_view name : readsOf(inner)) read.push_back(name);
    }
    std::copy_if(read.begin(), read.end(), std::back_inserter(names),
                 [&](std::string_view name) { return !own.contains(name); });
  }
  return names;
}

std::vector<std::string_view> readsOf(const proto::NodeProto& node) {
  std::vector<std::string_view> names = capturesOf(node);
  names.insert(names.begin(), node.input().begin(), node.input().end());
  return names;
}

std::vector<const proto::NodeProto*> inDependencyOrder(const proto::GraphProto& graph) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& output : graph.node(i).output()) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }
  std::vector<std::vector<std::string_view>> reads;
  for (const proto::NodeProto& node : graph.node()) reads.push_back(readsOf(node));
  enum class Mark : uint8_t { Unseen, Open, Done };
  std::vector<Mark> marks(graph.node_size(), Mark::Unseen);
  std::vector<const proto::NodeProto*> order;
  // A depth-first search, with a stack of its own because chains of nodes are long.
  struct Visit {
    int node;
    size_t nextRead = 0;
  };
  for (int root = 0; root < graph.node_size(); ++root) {
    if (marks[root] != Mark::Unseen) continue;
    std::vector<Visit> stack = {{.node = root}};
    while (!stack.empty()) {
      const auto [index, nextRead] = stack.back();
      const proto::NodeProto& node = graph.node(index);
      marks[index] = Mark::Open;
      if (nextRead == reads[index].size()) {
        marks[index] = Mark::Done;
        order.push_back(&node);
        stack.pop_back();
        continue;
      }
      ++stack.back().nextRead;
      const auto found = producers.find(reads[index][nextRead]);
      if (found == producers.end()) continue;
      const auto& [name, producer] = *found;
      if (marks[producer] == Mark::Open) {
        failMalformed("the graph has a cycle: node {} reads {}, which depends on it",
                      quote(nameOf(node)), quote(name));
      }
      if (marks[producer] == Mark::Unseen) stack.push_back({.node = producer});
    }
  }
  return order;
}

}  // namespace mir::onnx
