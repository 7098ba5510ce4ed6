// All that differs between CUDA, HIP and plain C++. Kernel text includes no header.

#define DEVICE __device__ __forceinline__

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

constexpr int kMostThreads = 256;

#ifdef __HIP__
#define BY_VALUE const
constexpr int kWarpSize = __AMDGCN_WAVEFRONT_SIZE;
template <class T>
DEVICE T shuffleXor(T value, int lanes) {
  return __shfl_xor(value, lanes);
}
#else
#define BY_VALUE const __grid_constant__
constexpr int kWarpSize = 32;
template <class T>
DEVICE T shuffleXor(T value, int lanes) {
  return __shfl_xor_sync(0xffffffffu, value, lanes);
}
#endif

#if __CUDA_ARCH__ >= 900 && !defined(__HIP__)
DEVICE void awaitEarlierKernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
DEVICE void letNextKernelStart() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
DEVICE void awaitEarlierKernels() {}
DEVICE void letNextKernelStart() {}
#endif

#if defined(__CUDA_ARCH__) && !defined(__HIP__)
// An address in an argument might be of any kind of memory, and is slower to use unless told.
template <class T>
DEVICE T* inGlobalMemory(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}
// Within two units in the last place. Subnormal results are 0.
DEVICE f32 quickExp2(f32 exponent) {
  f32 power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}
DEVICE f32 fromHalfBits(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE u16 toHalfBits(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
template <class T>
DEVICE T* inGlobalMemory(T* address) {
  return address;
}
DEVICE f32 quickExp2(f32 exponent) { return exp2(exponent); }
DEVICE f32 fromHalfBits(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE u16 toHalfBits(f32 value) { return __builtin_bit_cast(u16, static_cast<_Float16>(value)); }
#endif

DEVICE u16 toBFloatBits(f32 value) {
#if __CUDA_ARCH__ >= 800 && !defined(__HIP__)
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const u32 bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}
