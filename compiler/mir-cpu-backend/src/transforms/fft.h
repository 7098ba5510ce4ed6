#pragma once

#include <optional>
#include <vector>

#include "instruction_sets/instruction_set.h"

namespace mir::cpu {

/// The discrete Fourier transform of one length, of as many signals at once as a vector has lanes.
class Fft {
 public:
  Fft(const InstructionSet& isa, int64_t length, bool inverse);

  /// The size of each of the two buffers.
  int64_t bufferFloats() const { return std::ssize(roots_) * 2 * isa_.lanes; }
  /// `signals` starts with [length, real and imaginary, lanes]. Returns the buffer that then starts
  /// with the spectra.
  float* transform(float* signals, float* spare) const;

 private:
  void prepareBluestein(bool inverse);
  /// Leaves the result in `signals`, which it may exchange with `spare`.
  void runPasses(float*& signals, float*& spare, const std::vector<Complex>& roots) const;

  const InstructionSet& isa_;
  int64_t length_;
  std::vector<int64_t> radices_;
  std::vector<Complex> roots_;
  // The rest is for a length with a large prime factor, which becomes a longer convolution.
  std::vector<Complex> inverseRoots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> chirpSpectrum_;
};

}  // namespace mir::cpu
