#pragma once

#include "kernels.h"
#include "weights.h"

namespace mir::cpu {

/// Winograd's method for a 3 x 3 convolution, which computes a square tile of results at a time.
class Winograd : public BackendAlgorithm {
 public:
  static constexpr int64_t kSmallTile = 2;
  static constexpr int64_t kLargeTile = 4;

  explicit Winograd(int64_t tile) : tile_(tile) {}

  /// The results along a tile's side.
  int64_t tile() const { return tile_; }
  std::string name() const override;

 private:
  int64_t tile_;
};

/// The lowering rule that chooses it.
Rewrite chooseWinograd(Operation& root);

KernelPointer makeWinogradConv(const ops::Conv& op, const Request& request, const Weights& weights,
                               const Winograd& algorithm);

}  // namespace mir::cpu
