#pragma once

// The Fourier transform and the determinant.

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "evaluation.h"

namespace mir::reference {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// exp(-2 pi i * numerator / denominator).
inline Complex turn(size_t numerator, size_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
                             static_cast<double>(denominator));
}

// The forward transform of one length. A length that is no power of two becomes a convolution of
// one that is, by Bluestein's identity jk = (j*j + k*k - (k - j)*(k - j)) / 2.
class FastFourier {
 public:
  explicit FastFourier(size_t length)
      : padded_(std::has_single_bit(length) ? length : std::bit_ceil(2 * length - 1)) {
    for (size_t i = 0; i < padded_ / 2; ++i) roots_.push_back(turn(i, padded_));
    if (padded_ == length) return;
    filter_.resize(padded_);
    for (size_t i = 0; i < length; ++i) {
      chirp_.push_back(turn(i * i, 2 * length));
      filter_[i] = filter_[(padded_ - i) % padded_] = std::conj(chirp_[i]);
    }
    radix2(filter_);
  }

  void apply(Signal& x) const {
    if (chirp_.empty()) return radix2(x);
    for (size_t i = 0; i < chirp_.size(); ++i) x[i] *= chirp_[i];
    x.resize(padded_);
    radix2(x);
    for (size_t i = 0; i < padded_; ++i) x[i] = std::conj(x[i] * filter_[i]);
    radix2(x);
    x.resize(chirp_.size());
    for (size_t i = 0; i < chirp_.size(); ++i)
      x[i] = std::conj(x[i]) * chirp_[i] / static_cast<double>(padded_);
  }

 private:
  void radix2(Signal& x) const {
    for (size_t i = 1, reversed = 0; i < padded_; ++i) {
      size_t bit = padded_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed |= bit;
      if (i < reversed) std::swap(x[i], x[reversed]);
    }
    for (size_t half = 1; half < padded_; half *= 2) {
      const size_t step = padded_ / (2 * half);
      for (size_t start = 0; start < padded_; start += 2 * half) {
        for (size_t i = 0; i < half; ++i) {
          const Complex odd = x[start + half + i] * roots_[i * step];
          x[start + half + i] = x[start + i] - odd;
          x[start + i] += odd;
        }
      }
    }
  }

  size_t padded_;
  Signal roots_;
  Signal chirp_;
  Signal filter_;
};

// By elimination with partial pivoting, which destroys the matrix.
inline double determinantOf(double* matrix, int64_t n) {
  double result = 1;
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t row = k + 1; row < n; ++row) {
      if (std::abs(matrix[row * n + k]) > std::abs(matrix[pivot * n + k])) pivot = row;
    }
    if (pivot != k) std::swap_ranges(matrix + k * n, matrix + (k + 1) * n, matrix + pivot * n);
    const double diagonal = matrix[k * n + k];
    result *= pivot != k ? -diagonal : diagonal;
    for (int64_t row = k + 1; diagonal != 0 && row < n; ++row) {
      const double factor = matrix[row * n + k] / diagonal;
      for (int64_t i = k; i < n; ++i) matrix[row * n + i] -= factor * matrix[k * n + i];
    }
  }
  return result;
}

inline Tensor compute(const ops::Fourier& op, const Call& call) {
  const Tensor& x = call.in[0];
  if (x.size() == 0) return x;
  const size_t length = x.shape()[x.shape().size() - 2];
  const FastFourier transform(length);
  // The inverse is the forward transform between two conjugations.
  const double sign = op.inverse ? -1 : 1;
  std::vector<double> values = x.toReals();
  Signal signal(length);
  for (size_t start = 0; start < values.size(); start += 2 * length) {
    double* parts = &values[start];
    bool isReal = true;
    for (size_t i = 0; i < length; ++i) {
      signal[i] = {parts[2 * i], sign * parts[2 * i + 1]};
      isReal = isReal && parts[2 * i + 1] == 0;
    }
    transform.apply(signal);
    for (size_t i = 0; i < length; ++i) {
      parts[2 * i] = signal[i].real();
      // These bins of a real signal are real, and rounding noise there would flip their phase.
      parts[2 * i + 1] = isReal && 2 * i % length == 0 ? 0 : sign * signal[i].imag();
    }
  }
  return Tensor::ofReals(x.element(), x.shape(), values);
}

inline Tensor compute(const ops::Determinant& /*op*/, const Call& call) {
  const Tensor& x = call.in[0];
  Tensor result(x.element(), call.shape);
  const int64_t n = x.shape().back();
  std::vector<double> values = x.toReals();
  for (int64_t i = 0; i < result.size(); ++i)
    result.set(i, Scalar::ofReal(determinantOf(values.data() + i * n * n, n)));
  return result;
}

}  // namespace mir::reference
