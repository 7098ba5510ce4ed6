#include <cstdlib>

#include "elementwise/formula_runner.h"
#include "float16/float16_rule.h"
#include "indexing/gather_sum.h"
#include "kernels.h"
#include "mir/cpu_backend.h"
#include "mir/ops/traits.h"
#include "packed/packed_product.h"
#include "selection/selection.h"
#include "windows/sliding_window.h"
#include "windows/winograd.h"

namespace mir::cpu {
namespace {

bool allHaveLanes(const std::vector<View>& views) {
  return std::all_of(views.begin(), views.end(),
                     [](const View& view) { return laneOf(view.type.element).has_value(); });
}

class CpuBackend : public Backend {
 public:
  CpuBackend(Target target, int threads, bool roundsToBf16)
      : machine_(std::move(target), threads, roundsToBf16) {
    for (const auto table : kKernelTables) {
      for (KernelRow& row : table()) rows_[row.op] = std::move(row);
    }
  }

  std::string_view name() const override { return "cpu"; }

#ifdef __SANITIZE_ADDRESS__
  // Within one arena, the sanitizer would not see a kernel overrun its buffer.
  std::unique_ptr<Device> createDevice() const override {
    struct CheckedHost : Device {
      bool wantsSeparateBuffers() const override { return true; }
    };
    return std::make_unique<CheckedHost>();
  }
#endif

  std::vector<Rule> loweringRules() const override {
    const auto widen = [&isa = machine_.isa](Operation& root) { return widenFloat16(isa, root); };
    return {{.name = "widen-float16", .apply = widen},
            {.name = "fuse-gather-sum", .priority = 1, .apply = fuseGatherSum},
            {.name = "choose-top-k", .priority = 1, .apply = chooseTopK},
            {.name = "choose-winograd", .apply = chooseWinograd}};
  }

  bool skipsPadding() const override { return true; }

  bool runsQuantized(const Operation& operation) const override {
    return operation.as<ops::PackedProduct>() == nullptr || hasPackedKernel(operation);
  }

  std::optional<Axes> operandOrder(const Operation& operation, size_t operand,
                                   const View& view) const override {
    const auto orderOf = layoutOf(operation).orderOfOperand;
    return operand == 0 && orderOf != nullptr ? orderOf(operation, view) : std::nullopt;
  }

  Axes resultOrder(const Operation& operation, Axes suggested) const override {
    const bool isFixed = layoutOf(operation).writesChannelsLast;
    return isFixed ? channelsLast(operation.result().rank()) : suggested;
  }

  std::unique_ptr<Kernel> compile(const Step& step, const Plan& plan) const override {
    const std::optional<KernelRow>& row = rows_[step.op.index()];
    if (!row || !allHaveLanes(step.operands) || !allHaveLanes(step.results)) return nullptr;
    const Formula* formula = formulaHeldBy(step.op);
    if (formula != nullptr && !FormulaRunner::supports(machine_.isa, *formula)) return nullptr;
    return row->make({machine_, step, plan});
  }

  std::unique_ptr<DynamicKernel> compileDynamic(const Step& step) const override {
    if (std::holds_alternative<ops::NonZero>(step.op)) return makeNonZero();
    if (std::holds_alternative<ops::NonMaxSuppression>(step.op))
      return makeNonMaxSuppression(machine_);
    return nullptr;
  }

 private:
  Layout layoutOf(const Operation& operation) const {
    const std::optional<KernelRow>& row = rows_[operation.op().index()];
    return row ? row->layout : Layout();
  }

  Machine machine_;
  std::array<std::optional<KernelRow>, std::variant_size_v<Op>> rows_;
};

}  // namespace

std::shared_ptr<const Backend> createBackend(Target target, int threads, bool roundsToBf16) {
  return std::make_shared<CpuBackend>(std::move(target), threads, roundsToBf16);
}

}  // namespace mir::cpu

std::shared_ptr<const mir::Backend> mir::createCpuBackend(const CpuOptions& options) {
  std::string_view cap = options.instructionSet;
  const char* variable = std::getenv("MIR_CPU_ISA");
  if (cap.empty() && variable != nullptr) cap = variable;
  return cpu::createBackend(cpu::chooseTarget(cap), options.threads,
                            options.precision == CpuOptions::Precision::BF16);
}
