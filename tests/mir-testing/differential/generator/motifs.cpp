#include "generator/motifs.h"

namespace mir::test {
namespace {

constexpr int kDeepestBody = 3;
constexpr int kMostTries = 40;

Motif pickOrdinary(Generator& g) {
  return g.pick<Motif>(
      {unary,    unary,    binary,     binary,          scale,         scale,
       permute,  permute,  regroup,    regroup,         repeat,        cut,
       join,     lookUp,   fold,       selectWhere,     convert,       multiply,
       multiply, multiply, linear,     linear,          projections,   multiplyBytes,
       softmax,  norm,     activation, rotary,          attention,     attention,
       convolve, convolve, pool,       quantisedLinear, quantisedConv, requantise});
}

// A layer would turn the integers into floats that are all overflow and cancellation.
Motif pickForIntegers(Generator& g) {
  if (g.oneIn(2)) {
    return g.pick<Motif>({wrapAround, wrapAround, compareClosely, convertInteger, cutWithoutBound,
                          computeWithExtents, computeWithExtents});
  }
  return g.pick<Motif>({unary, binary, scale, selectWhere, permute, regroup, repeat, cut, join,
                        lookUp, fold, fold, fold, multiply, linear});
}

Motif pickMotif(Generator& g) {
  const Recipe& recipe = g.recipe();
  const int depth = g.scope().depth();
  if (recipe.controlFlow && depth < kDeepestBody && g.oneIn(3 + 3 * depth))
    return g.pick<Motif>({branch, branch, branch, guard, loop, loop, loop, loop, scan});
  if (recipe.dataExtents && g.oneIn(3)) {
    return g.pick<Motif>({compress, compress, compress, deduplicate, suppress, resize, resize,
                          takeBest, editSequence});
  }
  return recipe.extremeIntegers ? pickForIntegers(g) : pickOrdinary(g);
}

}  // namespace

Value grow(Generator& g, int64_t count) {
  const std::vector<Value>& values = g.scope().pool;
  const size_t length = values.size() + count;
  for (int tries = 0; values.size() < length && tries < kMostTries; ++tries) {
    g.attempt([&] {
      const Motif motif = pickMotif(g);
      return motif(g, g.oneIn(4) ? g.pick(values) : values.back());
    });
  }
  return values.back();
}

}  // namespace mir::test
