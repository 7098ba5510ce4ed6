#pragma once

#include "kernels/queue.h"

namespace mir::cuda {

/// A step of the plan, which says what to launch by writing to a Queue.
class QueuedKernel : public Kernel {
 public:
  explicit QueuedKernel(const Step& step) : step_(step) {}

  /// Has it use the same kernels whether or not its rows hold whole packs, so that one graph
  /// serves.
  void ignoreWholePacks() { fastestAddressing_ = Addressing::Narrow; }

  /// Rehearses the step, at made-up addresses. That measures its scratch memory, compiles its
  /// kernels and chooses the libraries' algorithms, and so leaves none of these to a run.
  std::unique_ptr<BoundKernel> bind(const Launch& launch) const final;
  /// For a caller that doesn't bind, such as another backend's kernel around this one.
  size_t workspaceBytes(const Launch& launch) const final { return bind(launch)->workspaceBytes(); }
  void run(const Launch& launch) const final;

 protected:
  const Step& step() const { return step_; }

 private:
  class Bound;

  virtual void enqueue(Queue queue, const Launch& launch) const = 0;
  /// Whether `enqueue` looks at the launch's bindings.
  virtual bool readsSymbols() const { return false; }

  Queue::Log record(const Launch& launch, std::byte* workspace) const;

  const Step& step_;
  Addressing fastestAddressing_ = Addressing::WholePacks;
};

}  // namespace mir::cuda
