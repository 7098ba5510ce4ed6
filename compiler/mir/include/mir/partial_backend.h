#pragma once

#include <memory>
#include <utility>

#include "mir/backend.h"

namespace mir {

/// A backend that takes the steps that it supports and leaves the others to `rest`, whose device,
/// lowering and layouts it shares. Its kernels get strided views, so `claim` should look at the
/// strides.
class PartialBackend : public Backend {
 public:
  explicit PartialBackend(std::shared_ptr<const Backend> rest) : rest_(std::move(rest)) {}

  /// Null leaves the step to the other backend.
  virtual std::unique_ptr<Kernel> claim(const Step& step, const Plan& plan) const = 0;

  /// Without those that would change the types or the ops of the steps on offer.
  std::vector<Rule> loweringRules() const override {
    std::vector<Rule> rules = rest_->loweringRules();
    std::erase_if(rules, [](const Rule& rule) {
      return rule.name == "widen-float16" || rule.name == "fuse-gather-sum";
    });
    return rules;
  }
  bool runsQuantized(const Operation& operation) const override {
    return rest_->runsQuantized(operation);
  }
  std::unique_ptr<Kernel> compile(const Step& step, const Plan& plan) const final {
    std::unique_ptr<Kernel> kernel = claim(step, plan);
    return kernel ? std::move(kernel) : rest_->compile(step, plan);
  }
  std::unique_ptr<DynamicKernel> compileDynamic(const Step& step) const override {
    return rest_->compileDynamic(step);
  }
  std::unique_ptr<Device> createDevice() const final { return rest_->createDevice(); }
  std::optional<Axes> operandOrder(const Operation& operation, size_t operand,
                                   const View& view) const final {
    return rest_->operandOrder(operation, operand, view);
  }
  Axes resultOrder(const Operation& operation, Axes suggested) const final {
    return rest_->resultOrder(operation, std::move(suggested));
  }

 private:
  std::shared_ptr<const Backend> rest_;
};

}  // namespace mir
