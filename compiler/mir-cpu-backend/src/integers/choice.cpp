#include "integers/choice.h"

#include "integers/epilogue.h"
#include "mir/support/format.h"

namespace mir::cpu {
namespace {

// Of a sample of the constant's bytes, as unsigned ones, from `origin`.
std::optional<double> meanDistance(const Tensor* constant, int origin) {
  // A prime, so that it meets every column.
  constexpr int64_t kSamples = 1021;
  if (constant == nullptr || constant->size() == 0) return std::nullopt;
  const uint8_t flip = flipOf(constant->element());
  double total = 0;
  for (int64_t i = 0; i < kSamples; ++i)
    total +=
        std::abs((constant->elements<uint8_t>()[i * constant->size() / kSamples] ^ flip) - origin);
  return total / kSamples;
}

// Against pairs of int16, which take twice the instructions and don't care about the values.
bool runsPay(const Request& request, double columns, double channels) {
  constexpr double kSmallWeights = 18;
  // An input of fewer is usually an image, whose values fill their whole range.
  constexpr double kLeastChannels = 16;
  // With fewer, listing the excesses of a row takes too much of its time.
  constexpr double kLeastColumns = 64;
  const auto constantAt = [&](size_t operand) {
    return request.plan.constantBehind(request.step.operands[operand]);
  };
  if (meanDistance(constantAt(1), kSignBit).value_or(HUGE_VAL) <= kSmallWeights) return true;
  if (channels < kLeastChannels || columns < kLeastColumns) return false;
  // After a ReLU the zero point is the lowest value, and few lie outside the window above it.
  return meanDistance(constantAt(2), 0).value_or(0) <= kWindowWidth / 2.0;
}

}  // namespace

const Microkernel& integerMicrokernel(const Request& request, double columns, double channels) {
  const Microkernel* suitable = nullptr;
  for (const Microkernel* microkernel : request.machine.microkernels) {
    if (microkernel->sums != ElementType::I32) continue;
    suitable = microkernel;
    if (microkernel->packing != Packing::ByteRuns || runsPay(request, columns, channels)) break;
  }
  if (suitable == nullptr)
    fail("the instruction set {} has no microkernel for integers", request.machine.isa.name);
  return *suitable;
}

}  // namespace mir::cpu
