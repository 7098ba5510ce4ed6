// What NVRTC gives a kernel without a header, in plain C++.

extern "C" __attribute__((visibility("default"))) emulator::Module emulatedModule;
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __shared__ static

#define threadIdx emulatedModule.thread
#define blockIdx emulatedModule.block
#define blockDim emulatedModule.blockSize
#define gridDim emulatedModule.gridSize
#define __syncthreads() emulatedModule.barrier(__LINE__)

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulatedModule.shuffleXor(mask, bits, lanes);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// Threads take turns, so nothing interrupts these.
template <class T>
void atomicMax(T* address, T value) {
  if (*address < value) *address = value;
}

template <class T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline unsigned atomicInc(unsigned* address, unsigned last) {
  const unsigned old = *address;
  *address = old >= last ? 0 : old + 1;
  return old;
}

inline void __threadfence() {}

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

#define MATH(name)                              \
  template <class T, class... Rest>             \
  T name(T x, Rest... rest) {                   \
    if constexpr (sizeof(T) == sizeof(float)) { \
      return __builtin_##name##f(x, rest...);   \
    } else {                                    \
      return __builtin_##name(x, rest...);      \
    }                                           \
  }
// clang-format off
MATH(fabs) MATH(floor) MATH(ceil) MATH(rint) MATH(sqrt) MATH(exp) MATH(expm1) MATH(log) MATH(log1p)
MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos) MATH(atan) MATH(sinh) MATH(cosh) MATH(tanh)
MATH(asinh) MATH(acosh) MATH(atanh) MATH(erf) MATH(erfc) MATH(fmod) MATH(pow) MATH(copysign)
MATH(fma) MATH(exp2) MATH(fmax)
// clang-format on
#undef MATH
