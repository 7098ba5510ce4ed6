#pragma once

// Define MIR_SIMD_LANES and MIR_SIMD_REGISTERS, and then include this, to compile every inner loop
// for one vector width.

#include "simd/maps.h"
#include "simd/packing.h"
#include "simd/products.h"
#include "simd/rows.h"

namespace mir::cpu {
namespace {

constexpr Simd makeTable(const char* name) {
  return {
      .name = name,
      .panelWidth = kPanelWidth,
      .tileRows = kTileRows,
      .multiply = multiplyBlock<Words::Floats>,
      .multiplyPairs = multiplyBlock<Words::Pairs>,
      .multiplyByDots = multiplyByDots,
      .packPanels = packPanels,
      .transpose = transposeWords,
      .floatFunction = floatFunction,
      .integerFunction = integerFunction,
      .conversion = conversion,
      .exponentiate = exponentiateRow,
      .normalise = normaliseRow,
      .reduce = reduceRow,
      .weightedSum = weightedSum,
  };
}

}  // namespace
}  // namespace mir::cpu
