// How threads find their elements. codegen/arguments.cpp writes these structures.
// Given: kWidth, the elements that a thread handles at once.

constexpr int kMaxRank = 12;

struct Divisor {
  i64 value;
  u32 multiplier;
  u32 shift;

  DEVICE i64 divide(i64 index) const {
    if (index >> 31 != 0) return index / value;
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

  DEVICE i64 packs() const { return rows * packsPerRow.value; }
};

template <class T>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Pack {
  T lanes[kWidth];
};

// Up to kWidth neighbours in a row, in every view. One that is past the end has a count of 0.
template <int N>
struct Cursor {
  const Layout<N>& layout;
  i64 offset[N];
  int count;

  template <class T>
  DEVICE T* address(int view, i64 bytes = 0) const {
    return reinterpret_cast<T*>(layout.data[view] + (offset[view] + bytes));
  }

  // Only for the start of a row.
  DEVICE Cursor at(i64 column) const {
    Cursor moved = *this;
#pragma unroll
    for (int view = 0; view < N; ++view) moved.offset[view] += column * layout.step[view];
    const i64 left = count == 0 || column > layout.length ? 0 : layout.length - column;
    moved.count = left < kWidth ? int(left) : kWidth;
    return moved;
  }

  template <class T>
  DEVICE bool isVector(int view, const T* first) const {
    return count == kWidth && layout.step[view] == sizeof(T) &&
           reinterpret_cast<u64>(first) % alignof(Pack<T>) == 0;
  }

  // Lanes past the end are zero.
  template <class T>
  DEVICE Pack<T> load(int view, i64 bytes = 0) const {
    const T* first = address<T>(view, bytes);
    if (isVector(view, first)) return *reinterpret_cast<const Pack<T>*>(first);
    Pack<T> pack = {};
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (lane < count) pack.lanes[lane] = *address<T>(view, bytes + lane * layout.step[view]);
    }
    return pack;
  }

  template <class T>
  DEVICE void store(int view, const Pack<T>& pack) const {
    T* first = address<T>(view);
    if (isVector(view, first)) {
      *reinterpret_cast<Pack<T>*>(first) = pack;
      return;
    }
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (lane < count) *address<T>(view, lane * layout.step[view]) = pack.lanes[lane];
    }
  }
};

template <int N>
DEVICE Cursor<N> rowStart(const Layout<N>& layout, i64 row) {
  Cursor<N> cursor = {layout, {}, row < layout.rows};
#pragma unroll 1
  for (int axis = 0; axis < layout.rank; ++axis) {
    const i64 outer = layout.axes[axis].extent.divide(row);
    const i64 index = row - outer * layout.axes[axis].extent.value;
#pragma unroll
    for (int view = 0; view < N; ++view)
      cursor.offset[view] += index * layout.axes[axis].stride[view];
    row = outer;
  }
  return cursor;
}

template <int N>
DEVICE Cursor<N> packAt(const Layout<N>& layout, i64 index) {
  const i64 row = layout.packsPerRow.divide(index);
  return rowStart(layout, row).at((index - row * layout.packsPerRow.value) * kWidth);
}

// For a layout that was written for packs of one element.
template <int N>
DEVICE Cursor<N> elementAt(const Layout<N>& layout, i64 index) {
  const i64 row = layout.packsPerRow.divide(index);
  return rowStart(layout, row).at(index - row * layout.length);
}

DEVICE i64 threadNumber() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
