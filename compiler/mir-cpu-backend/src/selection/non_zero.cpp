#include <bit>
#include <cstring>

#include "selection/selection.h"

namespace mir::cpu {
namespace {

constexpr int64_t kWordFlags = sizeof(uint64_t);

// Calls `visit(start, word)` with the flags eight at a time. Each is a byte that holds 0 or 1.
void forEachWord(const Tensor& flags, auto visit) {
  const int64_t size = flags.size();
  const std::byte* data = flags.data();
  int64_t start = 0;
  for (; start + kWordFlags <= size; start += kWordFlags) {
    uint64_t word = 0;
    std::memcpy(&word, data + start, kWordFlags);
    visit(start, word);
  }
  if (start == size) return;
  uint64_t rest = 0;
  std::memcpy(&rest, data + start, size - start);
  visit(start, rest);
}

class NonZeroKernel : public DynamicKernel {
 public:
  std::vector<Tensor> run(std::span<const Tensor> operands) const override {
    // Multiplying by it sums the bytes into the highest.
    constexpr uint64_t kOnes = 0x0101010101010101;
    int64_t count = 0;
    forEachWord(operands[0], [&](int64_t /*start*/, uint64_t word) {
      count += static_cast<int64_t>((word & kOnes) * kOnes >> 56);
    });
    Tensor positions(ElementType::I64, {count});
    int64_t* next = positions.elements<int64_t>().data();
    forEachWord(operands[0], [&](int64_t start, uint64_t word) {
      for (word &= kOnes; word != 0; word &= word - 1) *next++ = start + std::countr_zero(word) / 8;
    });
    return {positions};
  }
};

}  // namespace

std::unique_ptr<DynamicKernel> makeNonZero() { return std::make_unique<NonZeroKernel>(); }

}  // namespace mir::cpu
