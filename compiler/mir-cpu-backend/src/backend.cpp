#include "mir/cpu_backend.h"

namespace mir {
namespace {

class CpuBackend : public Backend {
 public:
  std::string_view name() const override { return "cpu"; }
  std::unique_ptr<Kernel> compile(const Step& /*step*/, const Plan& /*plan*/) const override {
    return nullptr;
  }
};

}  // namespace

std::shared_ptr<const Backend> createCpuBackend(const CpuOptions& /*options*/) {
  return std::make_shared<CpuBackend>();
}

}  // namespace mir
