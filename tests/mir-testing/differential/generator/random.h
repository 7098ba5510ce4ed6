#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace mir::test {

/// Draws that are the same with every standard library. C++ leaves the order of a call's arguments
/// open, so no call may have two that draw.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int64_t below(size_t count) { return static_cast<int64_t>(bits() % count); }
  bool oneIn(int count) { return below(count) == 0; }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace mir::test
