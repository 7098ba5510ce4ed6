#pragma once

// Define MIR_SIMD_LANES and MIR_SIMD_REGISTERS, and then include this, to compile every inner loop
// for one vector width.

#include "simd/few_queries.h"
#include "simd/fourier.h"
#include "simd/integers/depthwise.h"
#include "simd/integers/finish.h"
#include "simd/integers/runs.h"
#include "simd/interleaving.h"
#include "simd/maps.h"
#include "simd/microkernels/blocks.h"
#include "simd/microkernels/dots.h"
#include "simd/microkernels/packing.h"
#include "simd/packed/floats.h"
#include "simd/packed/rounded.h"
#include "simd/rows.h"
#include "simd/selection.h"
#include "simd/terms.h"
#include "simd/windows/depthwise.h"
#include "simd/windows/direct.h"
#include "simd/windows/winograd.h"

namespace mir::cpu {
namespace {

// The microkernel that the register tiles make of one of inner_loops.h.
template <class Inner>
constexpr Microkernel describe(bool (*isAvailable)() = nullptr) {
  static_assert(kChunkColumns % kPanelWidth<Inner> == 0);
  static_assert((Inner::kDepthStep & (Inner::kDepthStep - 1)) == 0);
  Microkernel microkernel = {
      .name = Inner::kName,
      .left = Inner::kLeft,
      .right = Inner::kRight,
      .sums = Inner::kSums,
      .tileRows = Inner::kTileRows,
      .panelWidth = kPanelWidth<Inner>,
      .depthStep = Inner::kDepthStep,
      .packing = Inner::kPacking,
      .flushesSubnormals = Inner::kFlushesSubnormals,
      .isAvailable = isAvailable,
      .multiply = multiplyBlock<Inner>,
  };
  if constexpr (Inner::kPacking == Packing::Optional) {
    microkernel.multiplyByDots = multiplyByDots;
    microkernel.packRowMajor = packRowMajor<kPanelWidth<Inner>>;
  }
  if constexpr (Inner::kRight == ElementType::I8)
    microkernel.multiplyRounded = multiplyRounded<Inner>;
  return microkernel;
}

constexpr InstructionSet makeInstructionSet(const char* name,
                                            std::span<const Microkernel> microkernels) {
  return {
      .name = name,
      .lanes = kLanes,
      .microkernels = microkernels,
      .transpose = transposeWords,
      .interleaving = interleavingOf,
      .floatFunction = floatFunction,
      .integerFunction = integerFunction,
      .quantize = quantizeFunction,
      .dequantize = mapPlane<Floats, 3, Dequantize>,
      .byteFunction = byteFunction,
      .conversion = conversion,
      .exponentiate = exponentiateRows,
      .normalise = normaliseRow,
      .reduce = reduceRow,
      .reduceRows = reduceRows,
      .combine = combineTerms,
      .weightedSum = weightedSum,
      .findLarger = findLarger,
      .findLargestRows = findLargestRows,
      .overlapsAny = overlapsAny,
      .fourierPass = fourierPass,
      .multiplySignals = multiplySignals,
      .scoreKeys = scoreKeys,
      .addValues = addValues,
      .windows = {.multiply = multiplyWindows,
                  .multiplyByDots = multiplyWindowsByDots,
                  .convolveDepthwise = convolveDepthwiseFloats,
                  .slideFunction = slideFunction,
                  .winograd = {{transformInputs<2>, transformOutputs<2>},
                               {transformInputs<4>, transformOutputs<4>}}},
      .integers = {.flipSigns = flipSigns,
                   .widen = widenBytes,
                   .sum = sumOfBytes,
                   .clampToWindow = clampToWindow,
                   .runFits = runFits,
                   .addExcesses = addExcesses,
                   .convolveDepthwise = convolveDepthwise,
                   .finish = finishIntegers,
                   .quantize = quantizeToBytes,
                   .addBytes = addBytes},
      .packed = {.roundRow = roundRow, .multiplyRow = multiplyFloatRow, .unpack = unpackFloats},
  };
}

}  // namespace
}  // namespace mir::cpu
