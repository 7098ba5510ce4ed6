// Indices that come from the model. Given: kIndices, and kWideIndices, which has a bit for each
// index of type i64.

struct Fault {
  u64 step;
  i64 index;
  i64 extent;
};

// The indices are the last kIndices views of a layout.
struct Indexing {
  struct {
    i64 extent, stride;
  } axes[kIndices];
  Fault* fault;
  u64 step;

  // Gives the offset in the data that one lane's indices select, and its number among all that they
  // could. If an index is out of range, the run's first is reported.
  template <int N>
  DEVICE bool locate(const Cursor<N>& at, int lane, i64& bytes, i64& cell) const {
    bytes = cell = 0;
#pragma unroll
    for (int i = 0; i < kIndices; ++i) {
      const int view = N - kIndices + i;
      const i64 along = lane * at.step[view];
      i64 index = (kWideIndices >> i & 1) != 0 ? *at.template address<i64>(view, along)
                                               : *at.template address<i32>(view, along);
      if (index < -axes[i].extent || index >= axes[i].extent) {
        if (atomicCAS(&fault->step, 0ull, step) == 0) {
          fault->index = index;
          fault->extent = axes[i].extent;
        }
        return false;
      }
      if (index < 0) index += axes[i].extent;
      bytes += index * axes[i].stride;
      cell = cell * axes[i].extent + index;
    }
    return true;
  }
};
