#include "mir/cpu_backend.h"
#include "mir/cuda_backend.h"
#include "mir/loading.h"
#include "mir/session.h"
#include "mir/support/format.h"

namespace mir {
namespace {

class DecliningBackend : public Backend {
 public:
  std::string_view name() const override { return "interpreter"; }
  bool runsQuantized(const Operation& operation) const override {
    return operation.as<ops::PackedProduct>() == nullptr;
  }
  std::unique_ptr<Kernel> compile(const Step& /*step*/, const Plan& /*plan*/) const override {
    return nullptr;
  }
};

bool computesInOwnTypes(const BackendOptions& options) {
  return options.precision.empty() || options.precision == "f32" || isQuantizing(options.precision);
}

CudaOptions::Precision cudaPrecision(const BackendOptions& options) {
  using enum CudaOptions::Precision;
  if (computesInOwnTypes(options)) return Full;
  if (options.precision == "tf32") return TF32;
  if (options.precision == "f16") return F16;
  if (options.precision == "bf16") return BF16;
  fail("the cuda backend has no precision {}", quote(options.precision));
}

}  // namespace

bool isInterpreter(const Backend& backend) {
  return dynamic_cast<const DecliningBackend*>(&backend) != nullptr;
}

std::shared_ptr<const Backend> createBackend(const BackendOptions& options) {
  if (options.name == "cuda")
    return createCudaBackend({.precision = cudaPrecision(options), .stream = options.stream});
  if (options.name != "cpu" && options.name != "interpreter") {
    fail("there is no backend named {}; the backends are cpu, cuda and interpreter",
         quote(options.name));
  }
  if (options.name == "cpu" && options.precision == "bf16")
    return createCpuBackend({.threads = options.threads, .precision = CpuOptions::Precision::BF16});
  if (!computesInOwnTypes(options)) {
    fail("the {} backend has no precision {}", options.name, quote(options.precision));
  }
  if (options.name == "interpreter") return std::make_shared<DecliningBackend>();
  return createCpuBackend({.threads = options.threads});
}

}  // namespace mir
