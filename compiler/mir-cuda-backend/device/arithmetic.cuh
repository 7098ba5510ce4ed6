// What the table in codegen/functions.cpp is too narrow for.

// Integer arithmetic is done on unsigned bits, which wrap.
template <class T>
DEVICE auto bitsOf(T value) {
  if constexpr (sizeof(T) == 8) {
    return u64(value);
  } else {
    return u32(value);
  }
}

template <class T>
DEVICE bool isNegative(T value) {
  return value < T(1) && value != T(0);
}

template <class T>
DEVICE bool isMinusOne(T value) {
  return isNegative(value) && value == T(-1);
}

template <class T>
DEVICE T remainderOf(T x, T y) {
  return y == 0 || isMinusOne(y) ? 0 : x % y;
}

// Turns the remainder of a truncating division into one with the sign of the divisor.
template <class T>
DEVICE T flooredRemainder(T remainder, T divisor) {
  if constexpr (kIsReal<T>) {
    if (remainder == 0) return copysign(T(0), divisor);
    return (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
  } else {
    const bool differ = remainder != 0 && isNegative(remainder) != isNegative(divisor);
    return differ ? remainder + divisor : remainder;
  }
}

template <class T>
DEVICE T integerPower(T base, T exponent) {
  if (isNegative(exponent) && base != 1 && !isMinusOne(base)) return 0;
  auto result = bitsOf(T(1));
  auto square = bitsOf(base);
  for (auto bits = bitsOf(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return T(result);
}

// GELU for a result in float16, within 4e-6 of it before rounding. The polynomial is the base-2
// logarithm of the normal distribution's tail, which beyond 6 is less than a float16 can show.
DEVICE f32 geluForHalf(f32 x) {
  constexpr f32 kCoefficients[] = {-1.68970935e-08f,
                                   5.48591061e-07f,
                                   -7.59740396e-06f,
                                   5.66073577e-05f,
                                   -2.10827464e-04f,
                                   -1.42878853e-04f,
                                   7.11968914e-03f,
                                   -5.25544062e-02f,
                                   -4.59186375e-01f,
                                   -1.15110755f,
                                   -1};
  const f32 distance = fabs(x);
  f32 logarithm = kCoefficients[0];
#pragma unroll
  for (int i = 1; i < 11; ++i) logarithm = fma(logarithm, distance, kCoefficients[i]);
  const f32 tail = distance < 6 ? quickExp2(logarithm) : 0;
  return x * (x < 0 ? tail : 1 - tail);
}
