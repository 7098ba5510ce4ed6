// An element is stored as T, and computed on as Value<T>.

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct b8 {
  u8 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
DEVICE T widen(T element) {
  return element;
}
DEVICE f32 widen(f16 element) { return fromHalfBits(element.bits); }
DEVICE f32 widen(bf16 element) { return __uint_as_float(u32(element.bits) << 16); }
DEVICE bool widen(b8 element) { return element.bits != 0; }

template <class T>
using Value = decltype(widen(T()));
template <class T>
constexpr bool kIsReal = kSame<Value<T>, f32> || kSame<T, f64>;

template <class T>
DEVICE T narrow(Value<T> value) {
  if constexpr (kSame<T, f16>) {
    return {toHalfBits(value)};
  } else if constexpr (kSame<T, bf16>) {
    return {toBFloatBits(value)};
  } else {
    return {value};
  }
}

template <class T>
DEVICE Value<T> rounded(Value<T> value) {
  return widen(narrow<T>(value));
}

DEVICE f32 negativeInfinity() { return __uint_as_float(0xff800000u); }

// An inexact result gets an odd last bit, so that rounding it again is like rounding once.
DEVICE f32 roundToOdd(f64 value) {
  const f32 nearest = f32(value);
  if (nearest == value || value != value) return nearest;
  return __uint_as_float((__float_as_uint(nearest) - (fabs(f64(nearest)) > fabs(value))) | 1);
}

// The meaning of Cast.
template <class To, class From>
DEVICE Value<To> convert(From value) {
  if constexpr (kSame<To, f16> || kSame<To, bf16>) {
    if constexpr (kSame<From, f32> || sizeof(From) < 4) {
      return rounded<To>(f32(value));
    } else {
      return rounded<To>(roundToOdd(f64(value)));
    }
  } else if constexpr (kIsReal<From> && !kIsReal<To> && !kSame<To, b8>) {
    if (value != value) return 0;
    if (value < From(-0x1p63)) return To(1ull << 63);
    if (value < From(0x1p63)) return To(i64(value));
    if (!kSame<To, u64>) return To(~0ull >> 1);
    return To(value < From(0x1p64) ? u64(value) : ~0ull);
  } else {
    return Value<To>(value);
  }
}
