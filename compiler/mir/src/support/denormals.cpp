#include "mir/support/denormals.h"

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace mir {
namespace {

#ifdef __x86_64__
constexpr uint32_t kFlushToZero = 1 << 15;
constexpr uint32_t kDenormalsAreZero = 1 << 6;
constexpr uint32_t kFlushBits = kFlushToZero | kDenormalsAreZero;
uint32_t readControl() { return _mm_getcsr(); }
void writeControl(uint32_t control) { _mm_setcsr(control); }
#else
constexpr uint32_t kFlushBits = 0;
uint32_t readControl() { return 0; }
void writeControl(uint32_t /*control*/) {}
#endif

}  // namespace

bool canFlushDenormals() { return kFlushBits != 0; }

bool flushesDenormals() { return (readControl() & kFlushBits) != 0; }

void setFlushesDenormals(bool flushes) {
  if (flushes == flushesDenormals()) return;
  writeControl(flushes ? readControl() | kFlushBits : readControl() & ~kFlushBits);
}

}  // namespace mir
