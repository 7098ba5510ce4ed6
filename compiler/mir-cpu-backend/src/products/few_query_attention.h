#pragma once

#include "gemm/epilogue.h"
#include "kernels.h"
#include "products/attention_heads.h"
#include "products/matrices.h"
#include "products/partial_softmaxes.h"

namespace mir::cpu {

/// A decoder's step, in which a few queries meet a long cache. It streams the keys and then the
/// values, and splits them among threads if there are too few heads to share evenly.
class FewQueryAttention {
 public:
  struct Schedule {
    int64_t keys;
    int64_t depth;
    PartialSoftmaxes partials;
    size_t bytesPerWorker = 0;
    size_t workspaceBytes = 0;
  };

  FewQueryAttention(const Scoring& scoring, const Request& request);

  /// Nothing unless the shapes suit it.
  std::optional<Schedule> schedule(const Launch& launch, const Matrices& heads) const;
  void follow(const Schedule& s, const Launch& launch, const Matrices& heads) const;

 private:
  // The keys or the values.
  struct Cache {
    ElementType element;
    Conversion widen;

    KeyChunk chunkAt(const Plane& plane, int64_t first, int64_t end, int64_t width,
                     float* spare) const;
  };

  void attendToPart(const Schedule& s, const Launch& launch, LoopNest::Planes& planes, int64_t part,
                    const PartialSoftmaxes& partials, Scratch scratch) const;

  const Machine& machine_;
  float scale_;
  bool zeroNaN_;
  size_t firstMask_;
  Conversion widenQueries_;
  Cache keys_;
  Cache values_;
  Epilogue scores_;
};

}  // namespace mir::cpu
