#pragma once

// What keeps the 16-bit sums of Packing::ByteRuns exact. See integers/byte_runs.h.

#include "simd/integers/bytes.h"

namespace mir::cpu {
namespace {

constexpr int kRunVectors = ByteQuadsInRuns::kPanelVectors;

// A bit for each byte that differs.
MIR_INLINE void storeDifferences(uint8_t* bits, Bytes a, Bytes b) {
#if defined(MIR_SIMD_AVX512)
  const uint64_t mask =
      _mm512_cmpneq_epi8_mask(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b));
#elif defined(MIR_SIMD_AVX2)
  const int mask = ~_mm256_movemask_epi8(reinterpret_cast<__m256i>(a == b));
#else
  uint64_t mask = 0;
  for (int i = 0; i < kVectorBytes; ++i) mask |= static_cast<uint64_t>(a[i] != b[i]) << i;
#endif
  __builtin_memcpy(bits, &mask, kVectorBytes / 8);
}

void clampToWindow(uint8_t* to, uint8_t* outside, const uint8_t* from, int64_t count, int start) {
  const Bytes low = static_cast<uint8_t>(start) + Bytes{};
  const Bytes high = low + kWindowWidth;
  const auto clamp = [&](int64_t index, Bytes x) {
    const Bytes raised = x < low ? low : x;
    const Bytes inside = raised > high ? high : raised;
    store(to + index, asWords(inside - low));
    storeDifferences(outside + index / 8, x, inside);
  };
  int64_t index = 0;
  for (; index + kVectorBytes <= count; index += kVectorBytes)
    clamp(index, loadAs<Bytes>(from + index));
  if (index == count) return;
  Bytes last = low;
  __builtin_memcpy(&last, from + index, count - index);
  clamp(index, last);
}

bool runFits(const std::byte* lines, int64_t steps, int limit) {
  const Words ones = asWords(1 + Bytes{});
  SignedShorts largest = {};
  MIR_UNROLL for (int vector = 0; vector < kRunVectors; ++vector) {
    SignedShorts positive = {};
    SignedShorts negative = {};
    for (int64_t step = 0; step < steps; ++step) {
      const auto weights =
          loadAs<SignedBytes>(lines + (step * kRunVectors + vector) * kVectorBytes);
      const SignedBytes above = weights > 0 ? weights : 0;
      positive += reinterpret_cast<SignedShorts>(multiplyBytes(ones, asWords(above)));
      negative -= reinterpret_cast<SignedShorts>(multiplyBytes(ones, asWords(weights - above)));
    }
    largest = positive > largest ? positive : largest;
    largest = negative > largest ? negative : largest;
  }
  return allLanes(reinterpret_cast<Ints>(largest > static_cast<int16_t>(limit)) == 0);
}

template <int kPanels>
MIR_INLINE void addExcessesTo(const ExcessBlock& block, int64_t panel) {
  constexpr int kVectors = kPanels * kRunVectors;
  const std::byte* panels = block.panels + panel * block.panelPitch;
  const int64_t panelPitch = block.panelPitch;
  for (int64_t row = 0; row < block.rows; ++row) {
    const Excess* excess = block.excesses + block.firstOfRow[row];
    const Excess* end = block.excesses + block.firstOfRow[row + 1];
    if (excess == end) continue;
    int32_t* place = block.sums + row * block.sumPitch + panel * kRunVectors * kLanes;
    Words sums[kVectors];
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) sums[i] = load(place + i * kLanes);
    for (; excess != end; ++excess) {
      const Words selector = loadSplat(&excess->selector);
      const Words amount = loadSplat(excess->amount);
      MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
        const std::byte* line = panels + excess->line + i / kRunVectors * panelPitch;
        const Words weights = multiplyBytes(selector, load(line + i % kRunVectors * kVectorBytes));
        sums[i] = I16Pairs::multiplyAdd(sums[i], weights, amount);
      }
    }
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) store(place + i * kLanes, sums[i]);
  }
}

__attribute__((flatten)) void addExcesses(const ExcessBlock& block) {
  constexpr int kPanelsAtOnce = 8 / kRunVectors;
  const int64_t panels = block.columns / (kRunVectors * kLanes);
  int64_t panel = 0;
  for (; panel + kPanelsAtOnce <= panels; panel += kPanelsAtOnce)
    addExcessesTo<kPanelsAtOnce>(block, panel);
  for (; panel < panels; ++panel) addExcessesTo<1>(block, panel);
}

}  // namespace
}  // namespace mir::cpu
