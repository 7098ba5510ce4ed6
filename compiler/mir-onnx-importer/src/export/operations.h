#pragma once

#include "export/emitter.h"

namespace mir::onnx::exporting {

/// Emits one operation, whose operands have been, and defines its results.
void emitOperation(Emitter& out, const Operation& operation);

Name emit(Emitter& out, const ops::FullyConnected& op, const Operation& operation);
Name emit(Emitter& out, const ops::Attention& op, const Operation& operation);
Name emit(Emitter& out, const ops::Conv& op, const Operation& operation);
Name emit(Emitter& out, const ops::Pool& op, const Operation& operation);

}  // namespace mir::onnx::exporting
