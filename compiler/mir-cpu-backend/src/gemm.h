#pragma once

#include "epilogue.h"
#include "packer.h"
#include "partition.h"

namespace mir::cpu {

/// A pitch that is an odd number of cache lines, so that rows fall in different cache sets.
constexpr int64_t paddedPitch(int64_t words) { return roundUp(words, 16) | 16; }

/// Writes rows and columns of a left operand that is not in memory, such as a convolution's
/// patches, as row-major floats. The product's a must have that type.
class PatchSource {
 public:
  virtual void read(const Plane& to, int64_t row, int64_t rows, int64_t k, int64_t depth) const = 0;

 protected:
  ~PatchSource() = default;
};

/// One product: result = epilogue(a @ b).
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Plane a = {};
  const PatchSource* patches = nullptr;  ///< If set, it stands in for `a`.
  Plane b = {};
  const float* packed = nullptr;    ///< If set, all of b as the Packer leaves it.
  const PanelRuns* runs = nullptr;  ///< For Words::ByteRuns.
  bool packedIsCold = false;        ///< Weights, not something packed a moment ago.
  Plane result = {};
  std::span<const Plane> extras = {};
};

/// The blocked matrix product, on one thread, for floats of up to 32 bits and for 8-bit integers.
/// It serves FullyConnected, Conv and Attention.
class Gemm {
 public:
  Gemm(const Machine& machine, Words words, ElementType a, ElementType b, Epilogue epilogue);

  size_t scratchBytes(int64_t rows, int64_t columns, int64_t depth, bool isPacked) const;
  void run(const Product& product, const Part& part, Scratch scratch) const;
  void run(const Product& product, Scratch scratch) const {
    run(product, {0, product.rows, 0, product.columns}, scratch);
  }

  const Packer& packer() const { return packer_; }
  const Epilogue& epilogue() const { return epilogue_; }

 private:
  enum class Access : uint8_t { Packed, Repacked, InPlace, Dots };
  struct Pass;

  int64_t passWords(int64_t depth) const;
  int64_t rowsFitting(int64_t words) const;
  int64_t blockRows(int64_t words) const;
  Access chooseAccess(const Product& product, const Part& part) const;
  void runColumns(const Product& product, const Part& part, Access access, Scratch scratch) const;
  void readLeft(const Product& product, const Pass& pass, Block& block) const;
  void readRight(const Product& product, const Pass& pass, int64_t done, Block& block) const;
  void multiplyRows(const Product& product, const Pass& pass) const;

  const Machine& machine_;
  const Simd& simd_;
  Packer packer_;
  bool isPlainRight_;
  int64_t aWidth_;
  int64_t bWidth_;
  int64_t deepestPass_;
  int64_t blockRows_;
  Epilogue epilogue_;
};

}  // namespace mir::cpu
