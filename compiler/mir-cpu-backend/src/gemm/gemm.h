#pragma once

#include "gemm/epilogue.h"
#include "gemm/packer.h"
#include "gemm/partition.h"

namespace mir::cpu {

/// A pitch that is an odd number of cache lines, so that rows fall in different cache sets.
constexpr int64_t paddedPitchInBytes(int64_t bytes) {
  constexpr int64_t kCacheLine = 64;
  return roundUp(bytes, kCacheLine) | kCacheLine;
}

/// The same for rows of float32, in elements.
constexpr int64_t paddedPitch(int64_t floats) {
  return paddedPitchInBytes(floats * kFloatBytes) / kFloatBytes;
}

/// Writes rows and columns of a left operand that is not in memory, such as a convolution's
/// patches. They are row-major, and of the type that the Gemm was given for a.
class PatchSource {
 public:
  virtual void read(const Plane& to, int64_t row, int64_t rows, int64_t k, int64_t depth) const = 0;

 protected:
  ~PatchSource() = default;
};

/// All of b, as the Packer leaves it.
struct PackedRight {
  const std::byte* panels = nullptr;
  bool isCold = false;  ///< Weights, and not something that was packed a moment ago.
  /// If the product takes only some lines of the panels: the steps that they were packed with.
  int64_t steps = 0;
};

/// One product: result = epilogue(a @ b).
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Plane a = {};
  const PatchSource* patches = nullptr;  ///< If set, it stands in for `a`.
  Plane b = {};
  PackedRight packed = {};  ///< If it has panels, it stands in for `b`.
  Plane result = {};
  std::span<const Plane> extras = {};
};

/// The blocked matrix product on one thread, around any microkernel. It serves FullyConnected, Conv
/// and Attention.
class Gemm {
 public:
  Gemm(const Machine& machine, const Microkernel& microkernel, ElementType a, ElementType b,
       Epilogue epilogue);

  size_t scratchBytes(int64_t rows, int64_t columns, int64_t depth, bool isPacked) const;
  /// Enough for any depth up to this one, packed or not.
  size_t scratchBytesUpTo(int64_t rows, int64_t columns, int64_t depth) const;
  void run(const Product& product, const Part& part, Scratch scratch) const;
  void run(const Product& product, Scratch scratch) const {
    run(product, {.rows = product.rows, .columns = product.columns}, scratch);
  }

  const Microkernel& microkernel() const { return microkernel_; }
  const Packer& packer() const { return packer_; }
  const Epilogue& epilogue() const { return epilogue_; }

 private:
  /// How the microkernel gets at b.
  enum class Access : uint8_t {
    Packed,    ///< It was given as panels.
    Repacked,  ///< It is packed a piece at a time.
    InPlace,   ///< It is row-major, and read where it lies.
    Dots,      ///< It is column-major, and read where it lies.
  };
  struct Buffers;
  struct Pass;

  int64_t stepsPerPass(int64_t depth) const;
  int64_t stepsPerPass(const Product& product, const Part& part, Access access) const;
  int64_t rowsFitting(int64_t steps) const;
  int64_t blockRows(int64_t steps) const;
  int64_t patchPitch(int64_t depth) const;
  int64_t leftPitch(int64_t steps) const;
  int64_t depthOf(const Product& product, const Pass& pass) const;
  Access chooseAccess(const Product& product, const Part& part) const;
  bool readsBackward(const Product& product, const Part& part) const;
  void runPasses(const Product& product, const Part& part, Access access, Scratch scratch) const;
  void runPass(const Product& product, const Pass& pass, const Buffers& buffers) const;
  void readLeft(const Product& product, const Pass& pass, const Buffers& buffers,
                Block& block) const;
  void readPackedRight(const Product& product, const Pass& pass, int64_t done, Block& block) const;
  void repackRight(const Product& product, const Pass& pass, int64_t done, std::byte* buffer,
                   Block& block) const;
  void readPlainRight(const Product& product, const Pass& pass, int64_t done, Block& block) const;

  const Machine& machine_;
  const Microkernel& microkernel_;
  Packer packer_;
  int64_t aWidth_;
  int64_t bWidth_;
  int64_t deepestPass_;
  int64_t blockRows_;
  Epilogue epilogue_;
};

}  // namespace mir::cpu
