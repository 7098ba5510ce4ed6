#pragma once

#include "export/emitter.h"

namespace mir::onnx::exporting {

/// One of our values, perhaps under another shape, or else a tensor that has been emitted. A value
/// is named only if it is read, so that no initializer is left unused.
struct Emitted {
  Type type;
  Value value = {};
  Name given = {};

  Name name(Emitter& out) const {
    return value ? out.reshape(out[value], value.shape(), type.shape) : given;
  }
};
inline Emitted emitted(Value value) { return {value.type(), value}; }

/// QuantizeLinear or DequantizeLinear, if one scale serves x or each position along one of its
/// axes, and otherwise their arithmetic. The scale and zero point broadcast to x.
Name emitQuantization(Emitter& out, Function function, const Emitted& x, const Emitted& scale,
                      const Emitted& zeroPoint);

/// The same in plain arithmetic.
Name spellOutQuantization(Emitter& out, Function function, const Emitted& x, const Emitted& scale,
                          const Emitted& zeroPoint);

}  // namespace mir::onnx::exporting
