#include <random>

#include "kernels.h"

namespace mir::cpu {
namespace {

class EntropyKernel : public Kernel {
 public:
  void run(const Launch& launch) const override {
    std::random_device source;
    *reinterpret_cast<uint64_t*>(launch.results[0].data) =
        std::uniform_int_distribution<uint64_t>()(source);
  }
};

KernelPointer makeEntropy(const ops::Entropy& /*op*/, const Request& /*request*/) {
  return std::make_unique<EntropyKernel>();
}

}  // namespace

std::vector<KernelRow> entropyKernels() { return {kernelFor(makeEntropy)}; }

}  // namespace mir::cpu
