#pragma once

// Define MIR_SIMD_LANES and MIR_SIMD_REGISTERS, and then include this, to compile every inner loop
// for one vector width.

#include "simd/dots.h"
#include "simd/maps.h"
#include "simd/packing.h"
#include "simd/products.h"
#include "simd/rows.h"
#include "simd/winograd.h"

namespace mir::cpu {
namespace {

// For the words whose instructions come only with vectors of at least this many lanes.
template <int kFewestLanes, Words kWords>
constexpr void (*multiplyFrom())(const Block&) {
  if constexpr (kLanes >= kFewestLanes) return multiplyBlock<kWords>;
  return nullptr;
}

constexpr Simd makeTable(const char* name) {
  return {
      .name = name,
      .lanes = kLanes,
      .panelWidth = kPanelWidth,
      .tileRows = kTileRows,
      .multiply = {multiplyBlock<Words::Floats>, multiplyBlock<Words::WidenedPairs>,
                   multiplyFrom<16, Words::BrainPairs>(), multiplyBlock<Words::ShortPairs>,
                   multiplyFrom<8, Words::ByteQuads>(), multiplyFrom<8, Words::ByteRuns>()},
      .multiplyByDots = multiplyByDots,
      .packPanels = packPanels,
      .transpose = transposeWords,
      .floatFunction = floatFunction,
      .integerFunction = integerFunction,
      .quantise = {mapPlane<Floats, 3, Quantise<0>>, mapPlane<Floats, 3, Quantise<-128>>},
      .conversion = conversion,
      .exponentiate = exponentiateRows,
      .normalise = normaliseRow,
      .reduce = reduceRow,
      .weightedSum = weightedSum,
      .winograd = {{spreadInputs<2>, collectResults<2>}, {spreadInputs<4>, collectResults<4>}},
  };
}

}  // namespace
}  // namespace mir::cpu
