#include "mir/cpu_backend.h"
#include "mir/session.h"
#include "mir/support/format.h"

namespace mir {
namespace {

class DecliningBackend : public Backend {
 public:
  std::string_view name() const override { return "interpreter"; }
  std::unique_ptr<Kernel> compile(const Step& /*step*/, const Plan& /*plan*/) const override {
    return nullptr;
  }
};

}  // namespace

std::shared_ptr<const Backend> createBackend(const BackendOptions& options) {
  if (options.name == "cuda") fail("this build has no CUDA backend");
  if (options.name != "cpu" && options.name != "interpreter") {
    fail("there is no backend named {}; the backends are cpu, cuda and interpreter",
         quote(options.name));
  }
  if (!options.precision.empty() && options.precision != "f32") {
    fail("the {} backend has no precision {}", options.name, quote(options.precision));
  }
  if (options.name == "interpreter") return std::make_shared<DecliningBackend>();
  return createCpuBackend({.threads = options.threads});
}

}  // namespace mir
