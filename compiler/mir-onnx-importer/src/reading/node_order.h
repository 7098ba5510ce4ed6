#pragma once

#include <string_view>
#include <vector>

#include "mir_onnx.pb.h"

namespace mir::onnx {

/// The names that the node's subgraphs read from the graphs around them. They may repeat.
std::vector<std::string_view> capturesOf(const proto::NodeProto& node);
/// Its inputs, and then its captures.
std::vector<std::string_view> readsOf(const proto::NodeProto& node);

/// The nodes in file order, except that each comes after those whose outputs it reads. Throws if
/// they form a cycle.
std::vector<const proto::NodeProto*> inDependencyOrder(const proto::GraphProto& graph);

}  // namespace mir::onnx
