#pragma once

#include <functional>

#include "elementwise/conversion.h"
#include "gemm/packer.h"
#include "kernels.h"
#include "loops/loop_nest.h"
#include "weights.h"
#include "windows/sliding_window.h"

/// What the kernels for Conv share. Without `weights`, a kernel arranges them on each run.
namespace mir::cpu {

inline constexpr size_t kFirstExtraOfConv = 2;

/// Any convolution, as a product of patches and weights.
KernelPointer makePatchConv(const ops::Conv& op, const Request& request,
                            const std::optional<Weights>& weights);
/// A float32 convolution with too few filters to pay for gathering its patches.
bool suitsDirectConv(const ops::Conv& op, const Request& request);
KernelPointer makeDirectConv(const ops::Conv& op, const Request& request,
                             const std::optional<Weights>& weights);
/// A float32 convolution whose groups take and give 1, 2 or 4 channels.
KernelPointer makeDepthwiseConv(const ops::Conv& op, const Request& request,
                                const std::optional<Weights>& weights);

/// The walk over a convolution's result, and over the extra operands of its epilogue.
struct ConvLoops {
  ConvLoops(const ops::Window& op, const Launch& launch);

  SlidingWindow window;
  /// The loops around those two.
  LoopNest outer;
  /// As many positions as the epilogue's operands can be walked by one stride.
  Loop positions;
  Loop channels;
};

/// A convolution's weights, in the layout of one kernel.
class Filters {
 public:
  /// The weights as float32 [count, taps * in / groups].
  struct Matrix {
    Plane elements;
    int64_t count;
    int64_t depth;
  };

  struct Layout {
    std::string name;
    /// It doesn't read the elements.
    std::function<size_t(const Matrix&)> bytes;
    std::function<void(std::byte* to, const Matrix&)> arrange;
  };

  Filters(const Request& request, const std::optional<Weights>& constant, Layout layout);

  bool areConstant() const { return arranged_ != nullptr; }
  /// What `get` takes from the start of the workspace.
  size_t workspaceBytes(const BoundView& weights) const;
  const std::byte* get(const BoundView& weights, std::byte* workspace) const;

  static int64_t depthOf(const BoundView& weights);

 private:
  size_t arrangedBytes(const BoundView& weights) const;
  void arrange(std::byte* to, const BoundView& weights, float* staging) const;

  Layout layout_;
  Conversion load_;
  std::shared_ptr<const std::byte> arranged_;
};

/// Each group's filters as the right operand of a product. The packer must outlive the layout.
Filters::Layout panelsByGroup(const Packer& packer, int64_t groups);

}  // namespace mir::cpu
