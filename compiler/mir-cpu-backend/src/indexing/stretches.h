#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace mir::cpu {

/// Positions that are neighbours at both ends of a copy, as most are in a padding, and so go as
/// one.
class Stretches {
 public:
  /// Adds positions by their offsets. Returns false, and is of no further use, if too few of them
  /// are neighbours.
  bool append(const int64_t* to, const int64_t* from, int64_t positions) {
    constexpr int64_t kShortestStretch = 8;
    positions_ += positions;
    const int64_t most = std::min<int64_t>(positions_ / kShortestStretch, kMost);
    for (int64_t i = 0; i < positions; ++i) {
      if (count_ > 0 && stretches_[count_ - 1].leadsTo(to[i], from[i])) {
        ++stretches_[count_ - 1].length;
        continue;
      }
      if (count_ == most) return false;
      stretches_[count_++] = {to[i], from[i], 1};
    }
    return true;
  }

  template <class T>
  void copy(T* to, const T* from) const {
    for (int64_t i = 0; i < count_; ++i) {
      const Stretch& stretch = stretches_[i];
      if (stretch.length == 1) {
        to[stretch.to] = from[stretch.from];
      } else {
        std::copy_n(from + stretch.from, stretch.length, to + stretch.to);
      }
    }
  }

 private:
  static constexpr int64_t kMost = 2048;

  struct Stretch {
    int64_t to;
    int64_t from;
    int64_t length;

    bool leadsTo(int64_t nextTo, int64_t nextFrom) const {
      return nextTo == to + length && nextFrom == from + length;
    }
  };

  std::array<Stretch, kMost> stretches_;
  int64_t count_ = 0;
  int64_t positions_ = 0;
};

}  // namespace mir::cpu
