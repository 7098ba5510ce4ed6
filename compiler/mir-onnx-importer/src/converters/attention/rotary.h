#pragma once

#include "mir/graph.h"

namespace mir::onnx {

/// Rotates pairs among the first `rotaryDim` elements of each head. The angles are
/// [batch, length, pair].
struct Rotation {
  Value cosine;
  Value sine;
  Dim rotaryDim;
  bool isInterleaved;
};

/// x has rank 4, with its heads on axis 1 or 2.
Value rotate(Value x, int64_t headAxis, const Rotation& rotation);

}  // namespace mir::onnx
