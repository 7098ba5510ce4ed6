#pragma once

#include <unistd.h>

#include "mir/gtest.h"
#include "mir/interpreter.h"
#include "mir/partial_backend.h"
#include "mir/support/strided.h"
#include "mir/text.h"
#include "support/graphs.h"

/// Mistakes, planted through the public extension points.
namespace mir::test {

using Tensors = std::vector<Tensor>;

/// What a faulty kernel computes from its op and dense copies of its operands.
using Computation = std::function<Tensor(Op, Tensors, const Launch&)>;

/// Runs the steps of one kind by a Computation, and the others on the CPU.
class FaultyBackend : public PartialBackend {
 public:
  FaultyBackend(std::string kind, Computation computation)
      : PartialBackend(createBackend({.threads = 1})),
        kind_(std::move(kind)),
        computation_(std::move(computation)) {}

  std::string_view name() const override { return "faulty"; }
  std::unique_ptr<Kernel> claim(const Step& step, const Plan& /*plan*/) const override {
    return step.kind == kind_ ? std::make_unique<FaultyKernel>(step.op, computation_) : nullptr;
  }

 private:
  class FaultyKernel : public Kernel {
   public:
    FaultyKernel(Op op, Computation computation)
        : op_(std::move(op)), computation_(std::move(computation)) {}

    void run(const Launch& launch) const override {
      Tensors operands;
      for (const BoundView& view : launch.operands) {
        Tensor& copy = operands.emplace_back(
            view.element, Extents(view.shape.begin(), view.shape.begin() + view.rank));
        copyStrided(copy.shape(), bytesOf(view.element), view.data, view.strides, copy.data(),
                    denseStrides(copy.shape()));
      }
      const Tensor y = computation_(substitute(op_, launch.bindings), operands, launch);
      const BoundView& out = launch.results[0];
      copyStrided(y.shape(), bytesOf(y.element()), y.data(), denseStrides(y.shape()), out.data,
                  out.strides);
    }

   private:
    Op op_;
    Computation computation_;
  };

  std::string kind_;
  Computation computation_;
};

/// Computes another op than the step's own.
template <class T>
Computation changing(void (*change)(T&)) {
  return [change](Op op, const Tensors& operands, const Launch& /*launch*/) {
    change(std::get<T>(op));
    return evaluateOp(op, operands)[0];
  };
}

inline ModelSource modelOf(std::string_view text) {
  return ModelSource::ofBytes(toText(graphOf(text)));
}

/// A folder that doesn't exist yet, and is removed afterwards.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path); }

  const std::filesystem::path path = testing::TempDir() + "mir-testing-" + std::to_string(getpid());
};

}  // namespace mir::test
