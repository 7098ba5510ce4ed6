#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gemm/packer.h"

namespace mir::cpu {

/// Constant int8 weights for Packing::ByteRuns.
///
/// x86 multiplies bytes into 16-bit sums twice as fast as into 32-bit ones, but 255 times a sum of
/// weights fits in 16 bits only if the positive weights add up to at most 128, and so do the
/// negative ones. Trained weights are mostly small. So each panel gets the length of run that suits
/// it, and the few weights that would overflow a run are taken out, which keeps the product exact.
class ByteRuns {
 public:
  /// Nothing if the weights are so large that int16 pairs are faster.
  static std::optional<ByteRuns> arrange(const InstructionSet& isa, const Microkernel& microkernel,
                                         const Plane& b, int64_t depth, int64_t columns);

  ByteRuns(ByteRuns&&) = default;
  ByteRuns& operator=(ByteRuns&&) = default;
  ~ByteRuns() = default;

  const std::shared_ptr<const std::byte>& panels() const { return panels_; }
  const PanelRuns* runs() const { return runs_.data(); }

 private:
  ByteRuns() = default;

  std::shared_ptr<const std::byte> panels_;
  std::vector<PanelRuns> runs_;
  std::vector<std::vector<Outlier>> outliers_;
};

}  // namespace mir::cpu
