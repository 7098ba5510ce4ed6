#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/runner/frame.h"

namespace mir {

class ScanLoop;

/// A step's views, with their symbols bound and their buffers placed.
class BoundViews {
 public:
  BoundViews(Frame& frame, std::span<const View> operands, std::span<const View> results);
  BoundViews(BoundViews&&) = default;

  /// Evaluates the shapes, strides and offsets, and leaves the addresses null. Returns whether any
  /// of them changed.
  bool bind(Frame& frame);
  /// Points the views at where their buffers lie now.
  void resolve(const Frame& frame);

  std::span<const BoundView> operands() const { return std::span(bound_).first(operandCount_); }
  std::span<const BoundView> results() const { return std::span(bound_).subspan(operandCount_); }

 private:
  struct Source {
    size_t buffer;
    ExtentTable::Id offset;
    int64_t byteOffset = 0;
  };
  /// An extent or stride in `bound_` that depends on a symbol. The others are set once.
  struct SymbolicField {
    int64_t* field;
    ExtentTable::Id value;
  };

  void add(const View& view, ExtentTable& extents);
  void track(int64_t& field, const Dim& dim, ExtentTable& extents);

  size_t operandCount_;
  std::vector<Source> sources_;
  std::vector<BoundView> bound_;  // Apart from their sources, because a Launch needs them in a row.
  std::vector<SymbolicField> symbolicFields_;
};

/// A step that runs on the device, with all that has been prepared for the current shape.
class BoundStep {
 public:
  BoundStep(Frame& frame, size_t index);
  BoundStep(BoundStep&&) noexcept;
  ~BoundStep();

  /// Prepares for the frame's bindings, and returns the size of the workspace that it then needs.
  size_t bind();
  /// Follows the buffers to where they lie in this run, and launches the step.
  void launch(std::byte* workspace);

  /// Null unless the step is a Scan.
  ScanLoop* loop() const { return loop_.get(); }

  /// Whether a launch has work for the host, which no recording of the device's queue would repeat.
  bool needsHost() const;
  /// Appends the addresses that a launch uses beyond the frame's own.
  void appendSignature(std::vector<int64_t>& signature) const;

 private:
  Launch launchWith(std::byte* workspace) const;
  size_t bindKernel(const Launch& launch);
  void run(const Launch& launch);

  Frame& frame_;
  size_t index_;
  const Operation& origin_;
  BoundViews views_;
  bool hasWork_ = false;
  // A step has a kernel or a loop. A kernel may have no bound form.
  const Kernel* kernel_;
  std::unique_ptr<BoundKernel> boundKernel_;
  std::unique_ptr<ScanLoop> loop_;
};

/// Hands the step to the frame's observer, which calls `launch`.
void observeStep(const Frame& frame, size_t step, const std::function<void()>& launch);

}  // namespace mir
