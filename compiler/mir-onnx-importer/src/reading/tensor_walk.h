#pragma once

#include <functional>

#include "mir_onnx.pb.h"

namespace mir::onnx {

using TensorVisitor = std::function<void(proto::TensorProto&)>;

/// Visits the initializers and the tensor attributes of every graph and function.
void forEachTensor(proto::ModelProto& model, const TensorVisitor& visit);
void forEachTensor(proto::AttributeProto& attribute, const TensorVisitor& visit);

}  // namespace mir::onnx
