#pragma once

#include "mir/onnx/source.h"
#include "reading/model_file.h"
#include "reading/tensor_decoder.h"

/// Copies of a model that can be kept inside another file.
namespace mir::onnx {

/// The tensors' bytes stay where they are mapped.
PackedModel packModel(const ModelFile& file, TensorDecoder decoder, const Bindings& dimensions);

/// The metadata, the inputs and outputs, and the names of the initializers that are inputs.
PackedModel packOutline(const proto::ModelProto& model, const Bindings& dimensions);

}  // namespace mir::onnx
