#pragma once

#include <deque>

#include "runtime/runner/runner.h"

namespace mir {

/// Runs a Scan's body on each slice. No shape changes, so everything stays on the device.
class ScanLoop {
 public:
  ScanLoop(const ops::Scan& op, const Program& body, Executor& executor);

  /// Returns the size of the workspace that it needs.
  size_t bind(const Launch& launch);
  void run(const Launch& launch);

  bool needsHost() const { return trips_ == 0 || body_.needsHost(); }
  void appendSignature(std::vector<int64_t>& signature) const { body_.appendSignature(signature); }
  void countMemoryUse() {
    if (trips_ > 0) body_.countMemoryUse();
  }

 private:
  void passStatesThrough(const Launch& launch) const;

  const ops::Scan& op_;
  Runner body_;
  int64_t trips_ = 0;
};

/// A step that runs on the host, because its results' shapes depend on its operands' elements, or
/// it handles containers. It binds the symbols that it defines.
class DynamicStep {
 public:
  DynamicStep(Frame& frame, size_t index);

  void bind() { operands_.bind(frame_); }
  void run();

 private:
  void compute();
  std::vector<Tensor> readOperands();
  void keepResult(const Tensor& result, BufferPlace& place) const;

  Frame& frame_;
  size_t index_;
  const Step& step_;
  BoundViews operands_;
  std::deque<Runner> bodies_;
};

}  // namespace mir
