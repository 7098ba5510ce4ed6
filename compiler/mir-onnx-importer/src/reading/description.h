#pragma once

#include "mir/onnx/description.h"
#include "mir/onnx/importer.h"
#include "mir_onnx.pb.h"

namespace mir::onnx {

Description descriptionOf(const proto::ModelProto& model);
Signature signatureOf(const proto::GraphProto& graph);

}  // namespace mir::onnx
