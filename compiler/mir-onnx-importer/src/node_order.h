#pragma once

#include <vector>

#include "mir_onnx.pb.h"

namespace mir::onnx {

/// The nodes in file order, except that each comes after those whose outputs it reads. Throws if
/// they form a cycle.
std::vector<const proto::NodeProto*> inDependencyOrder(const proto::GraphProto& graph);

}  // namespace mir::onnx
