#pragma once

#include "gemm/gemm.h"
#include "kernels.h"
#include "products/key_ranges.h"

namespace mir::cpu {

/// What an attention does with its scores, and where its masks start among the step's operands.
struct Scoring {
  double scale;
  Formula formula;  ///< It gives float32.
  bool zeroNaN;
  size_t firstMask;
};

template <class AttentionOp>
Scoring scoringOf(const AttentionOp& op, const Request& request);

/// Computes one head at a time, on one thread. A few queries meet all the keys that they can see,
/// so their scores stay in cache from the first product to the second, and the whole score matrix
/// never exists. A row that is wholly masked gets exactly the answer that its spelling gives.
class AttentionHeads {
 public:
  AttentionHeads(const Scoring& scoring, const Request& request);

  /// The most that any head has.
  struct Sizes {
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t columns;  ///< Of the values.
  };

  /// The queries that go together, for a head of these sizes.
  int64_t blockRows(const Sizes& sizes) const;
  static double workOf(const Sizes& sizes);
  size_t bytesPerWorker(const Sizes& most) const;

  /// One head's matrices.
  struct Head {
    Sizes sizes;
    Plane queries;
    Plane keys;
    Plane values;
    std::span<const Plane> masks;
    Plane result;
  };

  /// Makes a worker forget the masks that it has seen. Each run starts so.
  static void forget(Scratch scratch);
  /// For blocks of queries from `firstBlock` up to `lastBlock`.
  void attend(const Head& head, int64_t firstBlock, int64_t lastBlock, Scratch scratch) const;

 private:
  class Visit;

  const Machine& machine_;
  double scale_;
  bool zeroNaN_;
  std::array<ElementType, 3> elements_;
  std::array<Conversion, 3> widenings_;
  std::vector<int64_t> maskWidths_;
  int64_t resultWidth_;
  Gemm scores_;
  Gemm plainScores_;
  Gemm values_;
  KeyRanges ranges_;
};

}  // namespace mir::cpu
