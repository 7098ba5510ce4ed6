#pragma once

#include "export/formula_writer.h"

namespace mir::onnx::exporting {

/// Emits one operation, whose operands have been, and defines its results.
void emitOperation(Emitter& out, const Operation& operation);

Name emit(Emitter& out, const ops::FullyConnected& op, const Operation& operation);
Name emit(Emitter& out, const ops::PackedProduct& op, const Operation& operation);
Name emit(Emitter& out, const ops::Attention& op, const Operation& operation);
Name emit(Emitter& out, const ops::Conv& op, const Operation& operation);
Name emit(Emitter& out, const ops::Pool& op, const Operation& operation);
Name emit(Emitter& out, const ops::IntegerProduct& op, const Operation& operation);
Name emit(Emitter& out, const ops::IntegerConv& op, const Operation& operation);

/// A Conv of these two, which absorbs the bias that `epilogue` may add next.
Name emitConv(Emitter& out, const Emitted& x, const Name& weights, const ops::Conv& op,
              const Shape& result, FormulaWriter& epilogue);

Name emit(Emitter& out, const ops::Gather& op, const Operation& operation);
Name emit(Emitter& out, const ops::Scatter& op, const Operation& operation);
Name emit(Emitter& out, const ops::UpdateCache& op, const Operation& operation);
Name emit(Emitter& out, const ops::TopK& op, const Operation& operation);
Name emit(Emitter& out, const ops::Measure& op, const Operation& operation);
Name emit(Emitter& out, const ops::NonZero& op, const Operation& operation);
std::vector<Name> emit(Emitter& out, const ops::Unique& op, const Operation& operation);
Name emit(Emitter& out, const ops::NonMaxSuppression& op, const Operation& operation);

Name emit(Emitter& out, const ops::Pack& op, const Operation& operation);
Name emit(Emitter& out, const ops::Splice& op, const Operation& operation);
Name emit(Emitter& out, const ops::Length& op, const Operation& operation);
Name emit(Emitter& out, const ops::Item& op, const Operation& operation);
Name emit(Emitter& out, const ops::Join& op, const Operation& operation);
std::vector<Name> emit(Emitter& out, const ops::Scan& op, const Operation& operation);
std::vector<Name> emit(Emitter& out, const ops::If& op, const Operation& operation);
std::vector<Name> emit(Emitter& out, const ops::Loop& op, const Operation& operation);

}  // namespace mir::onnx::exporting
