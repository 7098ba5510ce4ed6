#include <cstdlib>

#include "formula_runner.h"
#include "kernels/kernels.h"
#include "kernels/sliding.h"
#include "mir/cpu_backend.h"
#include "mir/support/format.h"

namespace mir::cpu {
namespace {

bool slidesAWindow(const Operation& operation) {
  return operation.as<ops::Conv>() != nullptr || operation.as<ops::Pool>() != nullptr;
}

bool allHaveLanes(const std::vector<View>& views) {
  return std::all_of(views.begin(), views.end(),
                     [](const View& view) { return laneOf(view.type.element).has_value(); });
}

class CpuBackend : public Backend {
 public:
  CpuBackend(const Simd& simd, int threads, bool roundsToBf16)
      : machine_(simd, threads, roundsToBf16) {}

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

  // Every other kernel takes any strides.
  std::optional<Axes> operandOrder(const Operation& operation, size_t operand,
                                   const View& view) const override {
    if (!slidesAWindow(operation) || operand != 0) return std::nullopt;
    const Axes order = channelsLast(view.type.rank());
    return view.isDense(order) ? std::nullopt : std::optional(order);
  }

  Axes resultOrder(const Operation& operation, Axes suggested) const override {
    return slidesAWindow(operation) ? channelsLast(operation.result().rank()) : suggested;
  }

  std::unique_ptr<Kernel> compile(const Step& step, const Plan& plan) const override {
    if (!allHaveLanes(step.operands) || !allHaveLanes(step.results)) return nullptr;
    const Machine& m = machine_;
    const auto runs = [&](const Formula& formula) {
      return FormulaRunner::supports(m.simd, formula);
    };
    return std::visit(Overloaded{
                          [&](const ops::Elementwise& op) {
                            return runs(op.formula) ? makeElementwise(m, op, step) : nullptr;
                          },
                          [&](const ops::Gather& op) { return makeGather(m, op, step); },
                          [&](const ops::Scatter& op) { return makeScatter(m, op, step); },
                          [&](const ops::Cumulative& op) { return makeCumulative(m, op, step); },
                          [&](const ops::Reduce& op) { return makeReduce(m, op, step); },
                          [&](const ops::Pool& op) { return makePool(m, op, step); },
                          [&](const ops::FullyConnected& op) {
                            return runs(op.epilogue) ? makeFullyConnected(m, op, step, plan)
                                                     : nullptr;
                          },
                          [&](const ops::Conv& op) {
                            return runs(op.epilogue) ? makeConv(m, op, step, plan) : nullptr;
                          },
                          [&](const ops::Softmax& op) { return makeSoftmax(m, op, step); },
                          [&](const ops::Norm& op) {
                            return runs(op.epilogue) ? makeNorm(m, op, step) : nullptr;
                          },
                          [&](const ops::Attention& op) {
                            return runs(op.scores) ? makeAttention(m, op, step) : nullptr;
                          },
                          [](const auto& /*op*/) { return KernelPointer(); },
                      },
                      step.op);
  }

 private:
  Machine machine_;
};

}  // namespace

std::shared_ptr<const Backend> createBackend(const Simd& simd, int threads, bool roundsToBf16) {
  return std::make_shared<CpuBackend>(simd, threads, roundsToBf16);
}

}  // namespace mir::cpu

std::shared_ptr<const mir::Backend> mir::createCpuBackend(const CpuOptions& options) {
  const char* variable = std::getenv("MIR_CPU_ISA");
  const std::string_view cap = options.instructionSet.empty() && variable != nullptr
                                   ? variable
                                   : options.instructionSet.c_str();
  return cpu::createBackend(cpu::chooseSimd(cap), options.threads,
                            options.precision == CpuOptions::Precision::BF16);
}
