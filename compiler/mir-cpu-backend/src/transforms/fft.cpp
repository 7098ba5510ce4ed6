#include "transforms/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace mir::cpu {
namespace {

// A pass costs its radix for each element.
constexpr int64_t kLargestRadix = 61;

// Nothing if a prime factor is too large.
std::optional<std::vector<int64_t>> radicesOf(int64_t length) {
  std::vector<int64_t> radices;
  const auto takeAll = [&](int64_t radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  };
  for (int64_t odd = 3; odd <= kLargestRadix; odd += 2) takeAll(odd);
  // With an even radix last, the middle bin of a real signal comes out exactly real.
  takeAll(4);
  takeAll(2);
  return length == 1 ? std::optional(radices) : std::nullopt;
}

// exp(-2 pi i * power / order), or its conjugate.
Complex rootOfUnity(int64_t power, int64_t order, bool inverse) {
  const double angle =
      2 * std::numbers::pi * static_cast<double>(power) / static_cast<double>(order);
  return {static_cast<float>(std::cos(angle)),
          static_cast<float>(std::sin(inverse ? angle : -angle))};
}

std::vector<Complex> rootsOfUnity(int64_t order, bool inverse) {
  std::vector<Complex> roots;
  for (int64_t power = 0; power < order; ++power)
    roots.push_back(rootOfUnity(power, order, inverse));
  return roots;
}

}  // namespace

Fft::Fft(const InstructionSet& isa, int64_t length, bool inverse) : isa_(isa), length_(length) {
  if (std::optional<std::vector<int64_t>> radices = radicesOf(length)) {
    radices_ = std::move(*radices);
    roots_ = rootsOfUnity(length, inverse);
  } else {
    prepareBluestein(inverse);
  }
}

// Since 2 j k = j^2 + k^2 - (j - k)^2, the transform is a convolution with a chirp.
void Fft::prepareBluestein(bool inverse) {
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length_ - 1)));
  radices_ = radicesOf(padded).value();
  roots_ = rootsOfUnity(padded, /*inverse=*/false);
  inverseRoots_ = rootsOfUnity(padded, /*inverse=*/true);

  std::vector<float> buffers(2 * bufferFloats());
  float* signals = buffers.data();
  float* spare = signals + bufferFloats();
  const int64_t lanes = isa_.lanes;
  for (int64_t k = 0, square = 0; k < length_; ++k) {
    const Complex chirp = rootOfUnity(square, 2 * length_, inverse);
    chirp_.push_back(chirp);
    for (const int64_t place : {k, (padded - k) % padded}) {
      signals[2 * place * lanes] = chirp.real;
      signals[(2 * place + 1) * lanes] = -chirp.imaginary;
    }
    square = (square + 2 * k + 1) % (2 * length_);
  }
  runPasses(signals, spare, roots_);
  const float scale = 1 / static_cast<float>(padded);
  for (int64_t k = 0; k < padded; ++k)
    chirpSpectrum_.push_back(
        {signals[2 * k * lanes] * scale, signals[(2 * k + 1) * lanes] * scale});
}

void Fft::runPasses(float*& signals, float*& spare, const std::vector<Complex>& roots) const {
  FourierPass pass = {.roots = roots.data(), .length = std::ssize(roots), .radix = 1, .stride = 1};
  for (const int64_t radix : radices_) {
    pass.radix = radix;
    isa_.fourierPass(spare, signals, pass);
    std::swap(signals, spare);
    pass.stride *= radix;
  }
}

float* Fft::transform(float* signals, float* spare) const {
  if (chirp_.empty()) {
    runPasses(signals, spare, roots_);
    return signals;
  }
  isa_.multiplySignals(signals, chirp_.data(), length_);
  std::fill(signals + 2 * length_ * isa_.lanes, signals + bufferFloats(), 0.0F);
  runPasses(signals, spare, roots_);
  isa_.multiplySignals(signals, chirpSpectrum_.data(), std::ssize(chirpSpectrum_));
  runPasses(signals, spare, inverseRoots_);
  isa_.multiplySignals(signals, chirp_.data(), length_);
  return signals;
}

}  // namespace mir::cpu
