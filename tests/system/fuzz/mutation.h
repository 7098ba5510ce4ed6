#pragma once

#include <algorithm>
#include <array>
#include <random>
#include <string>

#include "exercise.h"

namespace mir::fuzz {

using Random = std::minstd_rand;

/// Mostly small, as axes and extents are, and otherwise near the edge of some type.
inline int64_t interestingInteger(Random& random) {
  constexpr std::array kBits = {7, 8, 16, 20, 31, 32, 35, 40, 59, 62, 63};
  if (random() % 4 != 0) return static_cast<int64_t>(random() % 10) - 3;
  const uint64_t edge = (uint64_t{1} << kBits[random() % kBits.size()]) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 3 == 0 ? 0 - edge : edge);
}

/// One of libFuzzer's own mutations.
inline std::string mutatedBytes(std::string bytes) {
  constexpr size_t kMostGrowth = 32;
  const size_t size = bytes.size();
  bytes.resize(size + kMostGrowth);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

/// The body of LLVMFuzzerCustomMutator. Some mutations ignore the format, to test its reader too.
size_t mutateWith(std::string (*mutate)(const std::string&, Random&), uint8_t* data, size_t size,
                  size_t maxSize, unsigned seed);

}  // namespace mir::fuzz
