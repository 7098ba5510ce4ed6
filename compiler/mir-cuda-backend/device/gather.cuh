// Views: the result, the data without its indexed axes, then the indices.
// Given: T, kIndices, and kWideIndices, which has a bit for each index of type i64.

struct Fault {
  u64 step;
  i64 index;
  i64 extent;
};

struct Arguments {
  Layout<2 + kIndices> layout;
  struct {
    i64 extent, stride;
  } axes[kIndices];
  Fault* fault;
  u64 step;
};

// Finds where in the data one lane's indices point. The first that is out of range is reported.
DEVICE bool locate(const Arguments& arguments, const Cursor<2 + kIndices>& at, int lane,
                   i64& bytes) {
  bytes = lane * at.layout.step[1];
#pragma unroll
  for (int i = 0; i < kIndices; ++i) {
    const i64 along = lane * at.layout.step[2 + i];
    const i64 index = (kWideIndices >> i & 1) != 0 ? *at.address<i64>(2 + i, along)
                                                   : *at.address<i32>(2 + i, along);
    const i64 extent = arguments.axes[i].extent;
    if (index < -extent || index >= extent) {
      if (atomicCAS(&arguments.fault->step, 0ull, arguments.step) == 0) {
        arguments.fault->index = index;
        arguments.fault->extent = extent;
      }
      return false;
    }
    bytes += (index < 0 ? index + extent : index) * arguments.axes[i].stride;
  }
  return true;
}

KERNEL run(BY_VALUE Arguments arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  bool lanesShareIndices = true;
#pragma unroll
  for (int i = 0; i < kIndices; ++i) lanesShareIndices &= at.layout.step[2 + i] == 0;

  Pack<T> pack = {};
  i64 bytes = 0;
  if (lanesShareIndices) {
    if (locate(arguments, at, 0, bytes)) pack = at.load<T>(1, bytes);
  } else {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (lane < at.count && locate(arguments, at, lane, bytes))
        pack.lanes[lane] = *at.address<T>(1, bytes);
    }
  }
  at.store(0, pack);
}
