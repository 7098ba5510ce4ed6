// How threads find their elements. codegen/arguments.cpp writes these structures.
// Given: kWidth, the elements that a thread handles at once, and what Addressing in
// codegen/arguments.h explains: kIsWide, kHasWholePacks and kRepeatedViews.

template <bool isWide>
struct Integers {
  using Signed = i32;
};
template <>
struct Integers<true> {
  using Signed = i64;
};
using Index = Integers<kIsWide>::Signed;

constexpr int kMaxRank = 12;

struct Divisor {
  i64 value;
  u32 multiplier;
  u32 shift;

  DEVICE Index divide(Index index) const {
    if (kIsWide && index >> 31 != 0) return index / value;
    return (__umulhi(u32(index), multiplier) + u32(index)) >> shift;
  }
};

// N views of one shape, as `rows` rows of `length` elements. Steps and strides count bytes.
template <int N>
struct Layout {
  char* data[N];
  i64 step[N];
  i64 length;
  i64 rows;
  Divisor packsPerRow;
  i64 rank;
  struct {
    Divisor extent;
    i64 stride[N];
  } axes[kMaxRank];  // Those that number the rows, from the innermost.

  DEVICE Index packs() const { return Index(rows) * Index(packsPerRow.value); }
};

template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) Vector {
  T lanes[kLanes];
};
template <class T>
using Pack = Vector<T, kWidth>;

// `count` elements that lie `step` bytes apart, in one access if they allow it. The rest are zero.
template <int kLanes, class T>
DEVICE Vector<T, kLanes> loadVector(const T* first, Index step, int count) {
  using Loaded = Vector<T, kLanes>;
  if (count >= kLanes && step == sizeof(T) && reinterpret_cast<u64>(first) % alignof(Loaded) == 0)
    return *reinterpret_cast<const Loaded*>(first);
  Loaded vector = {};
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count)
      vector.lanes[lane] =
          *reinterpret_cast<const T*>(reinterpret_cast<const char*>(first) + lane * step);
  }
  return vector;
}

// Up to kWidth neighbours in a row, in every view. One that is past the end has a count of 0, and
// points at some other pack.
template <int N>
struct Cursor {
  char* data[N];
  Index step[N];
  Index offset[N];
  Index length;
  int count;

  DEVICE bool has(int lane) const { return kHasWholePacks ? count != 0 : lane < count; }
  DEVICE bool isRepeated(int view) const {
    return kHasWholePacks ? (kRepeatedViews >> view & 1) != 0 : step[view] == 0;
  }

  template <class T>
  DEVICE T* address(int view, i64 bytes = 0) const {
    return inGlobalMemory(reinterpret_cast<T*>(data[view] + (offset[view] + bytes)));
  }

  // Only for the start of a row.
  DEVICE Cursor at(Index column) const {
    const Index left = count == 0 ? 0 : length - column;
    Cursor moved = *this;
    moved.count = left <= 0 ? 0 : kHasWholePacks || left > kWidth ? kWidth : int(left);
#pragma unroll
    for (int view = 0; view < N; ++view) moved.offset[view] += (left > 0 ? column : 0) * step[view];
    return moved;
  }

  template <class T>
  DEVICE Pack<T> load(int view, i64 bytes = 0) const {
    const T* first = address<T>(view, bytes);
    if constexpr (!kHasWholePacks) return loadVector<kWidth>(first, step[view], count);
    if (!isRepeated(view)) return *reinterpret_cast<const Pack<T>*>(first);
    Pack<T> pack;
    const T element = *first;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) pack.lanes[lane] = element;
    return pack;
  }

  template <class T>
  DEVICE void store(int view, const Pack<T>& pack) const {
    T* first = address<T>(view);
    const bool isVector = kHasWholePacks || (count == kWidth && step[view] == sizeof(T) &&
                                             reinterpret_cast<u64>(first) % alignof(Pack<T>) == 0);
    if (isVector) {
      if (count != 0) *reinterpret_cast<Pack<T>*>(first) = pack;
      return;
    }
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (lane < count) *address<T>(view, lane * step[view]) = pack.lanes[lane];
    }
  }
};

template <int N>
DEVICE Cursor<N> rowStart(const Layout<N>& layout, Index row) {
  Cursor<N> cursor = {{}, {}, {}, Index(layout.length), row < Index(layout.rows)};
#pragma unroll
  for (int view = 0; view < N; ++view) {
    cursor.data[view] = layout.data[view];
    cursor.step[view] = Index(layout.step[view]);
  }
  if (cursor.count == 0) row = 0;
  const auto move = [&](int axis, Index index) {
#pragma unroll
    for (int view = 0; view < N; ++view)
      cursor.offset[view] += index * Index(layout.axes[axis].stride[view]);
  };
  // The outermost axis needs no division, and most layouts have no other.
  const int outermost = int(layout.rank) - 1;
  if (outermost <= 0) {
    move(0, row);
    return cursor;
  }
#pragma unroll 1
  for (int axis = 0; axis < outermost; ++axis) {
    const Index outer = layout.axes[axis].extent.divide(row);
    move(axis, row - outer * Index(layout.axes[axis].extent.value));
    row = outer;
  }
  move(outermost, row);
  return cursor;
}

template <int N>
DEVICE Cursor<N> packAt(const Layout<N>& layout, Index index) {
  const Index row = layout.packsPerRow.divide(index);
  return rowStart(layout, row).at((index - row * Index(layout.packsPerRow.value)) * kWidth);
}

// For a layout that was written for packs of one element.
template <int N>
DEVICE Cursor<N> elementAt(const Layout<N>& layout, Index index) {
  const Index row = layout.packsPerRow.divide(index);
  return rowStart(layout, row).at(index - row * Index(layout.length));
}

DEVICE Index threadNumber() { return Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x); }
