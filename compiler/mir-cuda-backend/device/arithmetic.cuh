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
