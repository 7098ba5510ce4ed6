#pragma once

#include "generator/generator.h"
#include "mir/builder.h"

/// A motif adds a few operations that work on an array x, and returns an array that isn't bool.
/// Each is defined in motifs/, and has a row in a table of motifs.cpp.
namespace mir::test {

using Motif = Value (*)(Generator& g, Value x);

/// Adds up to `count` of the recipe's motifs to the scope's pool, and returns the pool's last.
Value grow(Generator& g, int64_t count);

inline Value sometimes(Generator& g, Motif motif, Value x) { return g.oneIn(2) ? motif(g, x) : x; }

inline Value commuted(Generator& g, Function function, Value a, Value b) {
  return g.oneIn(2) ? apply(function, {a, b}) : apply(function, {b, a});
}

inline Value real(Value x) { return isFloat(x.element()) ? x : cast(x, ElementType::F32); }

inline Shape withExtent(Shape shape, int64_t axis, const Dim& extent) {
  shape[axis] = extent;
  return shape;
}

// conditions.cpp. Rounding can change none of these.

/// Bools of this shape, perhaps from comparing elements of x's type. Some are false throughout.
Value exactMask(Generator& g, const Shape& shape, Value x);
/// An i64 scalar from 0 to `most`.
Value exactCount(Generator& g, const Dim& most, Value x);
/// A bool scalar.
Value exactCondition(Generator& g, Value x);

// elementwise.cpp
Value unary(Generator& g, Value x);
Value binary(Generator& g, Value x);
Value scale(Generator& g, Value x);
Value selectWhere(Generator& g, Value x);
Value convert(Generator& g, Value x);
Value activation(Generator& g, Value x);

// axes.cpp
Value permute(Generator& g, Value x);
Value regroup(Generator& g, Value x);
Value repeat(Generator& g, Value x);
Value cut(Generator& g, Value x);
Value join(Generator& g, Value x);
Value lookUp(Generator& g, Value x);
Value fold(Generator& g, Value x);

// layers.cpp
Value multiply(Generator& g, Value x);
Value linear(Generator& g, Value x);
Value projections(Generator& g, Value x);
Value multiplyBytes(Generator& g, Value x);
Value softmax(Generator& g, Value x);
Value norm(Generator& g, Value x);
Value rotary(Generator& g, Value x);
Value attention(Generator& g, Value x);

// encoders.cpp
/// Its padding can be skipped, or very nearly.
Value maskedEncoder(Generator& g, Value x);

// windows.cpp
/// An image for a window to slide over.
Value image(Generator& g, Value x);
/// Half are the plain windows that have kernels of their own. Every window fits.
ops::Window window(Generator& g, Value x, Extents& kernel);
Value convolve(Generator& g, Value x);
Value pool(Generator& g, Value x);

// quantised.cpp
Value quantisedLinear(Generator& g, Value x);
Value quantisedConv(Generator& g, Value x);
Value requantise(Generator& g, Value x);

// data_extents.cpp
/// The positions along an axis that a mask selects.
Value selectedPositions(Generator& g, Value x, int64_t axis);
/// The count as a symbol.
Dim measure(Generator& g, Value count, const Dim& most);
Value compress(Generator& g, Value x);
Value deduplicate(Generator& g, Value x);
Value suppress(Generator& g, Value x);
Value resize(Generator& g, Value x);
Value takeBest(Generator& g, Value x);
Value editSequence(Generator& g, Value x);

// branches.cpp
Value branch(Generator& g, Value x);
Value guard(Generator& g, Value x);

// loops.cpp
Value loop(Generator& g, Value x);
Value scan(Generator& g, Value x);

// integers.cpp
Value wrapAround(Generator& g, Value x);
Value compareClosely(Generator& g, Value x);
Value convertInteger(Generator& g, Value x);
Value cutWithoutBound(Generator& g, Value x);
Value computeWithExtents(Generator& g, Value x);

}  // namespace mir::test
