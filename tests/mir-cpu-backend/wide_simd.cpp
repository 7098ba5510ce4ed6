// AVX-512's vector width and tile shapes in generic vectors, so that any machine can test them.

#define MIR_SIMD_LANES 16
#define MIR_SIMD_REGISTERS 32
#include "simd/table.h"

namespace mir::test {

const cpu::Simd& wideSimd() {
  static constexpr cpu::Simd kSimd = cpu::makeTable("wide");
  return kSimd;
}

}  // namespace mir::test
