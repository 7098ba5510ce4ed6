// A warp's products of tiles, for f16 and bf16 from sm_80 on. Each function has a twin in plain
// shuffles, which says what it means.
//
// Of a matrix of 8 x 8, a lane holds two neighbours, in row lane / 4 from column lane % 4 * 2.

constexpr int kTileLanes = 32;

DEVICE int laneInTile() { return threadIdx.x % kTileLanes; }
DEVICE int rowOfLane() { return laneInTile() / 4; }
DEVICE int columnOfLane() { return laneInTile() % 4 * 2; }

template <class T>
DEVICE u32 pairOf(T low, T high) {
  return low.bits | u32(high.bits) << 16;
}

#if __CUDA_ARCH__ >= 800 && !defined(__HIP__)

DEVICE u32 sharedAddress(const void* data) { return u32(__cvta_generic_to_shared(data)); }

DEVICE void startCopy(void* shared, const void* global, bool isInside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(shared)),
               "l"(global), "r"(isInside ? 16 : 0)
               : "memory");
}

DEVICE void awaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <bool kTransposes>
DEVICE void loadMatrices(u32 (&pairs)[4], const void* row) {
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(sharedAddress(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(sharedAddress(row))
                 : "memory");
  }
}

template <class T>
DEVICE void multiplyTiles(f32 (&sums)[4], const u32 (&a)[4], u32 nearB, u32 farB) {
  if constexpr (kSame<T, f16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(nearB), "r"(farB));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(nearB), "r"(farB));
  }
}

#else

DEVICE u64 fromLane(u64 value, int lane) { return shuffleXor(value, lane ^ laneInTile()); }

// Moves 16 bytes, or writes as many zeros. They have arrived once the thread has awaited them.
DEVICE void startCopy(void* shared, const void* global, bool isInside) {
  using Bytes = Vector<u8, 16>;
  *static_cast<Bytes*>(shared) = isInside ? *static_cast<const Bytes*>(global) : Bytes{};
}

DEVICE void awaitCopies() {}

// Four matrices from shared memory. Lane 8 * m + r gives the address of row r of matrix m.
template <bool kTransposes>
DEVICE void loadMatrices(u32 (&pairs)[4], const void* row) {
  const auto element = [&](int matrix, int down, int across) -> u32 {
    const u64 address =
        fromLane(reinterpret_cast<u64>(row), 8 * matrix + (kTransposes ? across : down));
    return reinterpret_cast<const Vector<u16, 8>*>(address)->lanes[kTransposes ? down : across];
  };
  for (int matrix = 0; matrix < 4; ++matrix) {
    const u32 low = element(matrix, rowOfLane(), columnOfLane());
    pairs[matrix] = low | element(matrix, rowOfLane(), columnOfLane() + 1) << 16;
  }
}

// sums[16, 8] += a[16, 16] @ transpose(b[8, 16]). The matrices of a are its upper near, lower near,
// upper far and lower far quarters. The sums are the lane's upper pair and then its lower pair.
template <class T>
DEVICE void multiplyTiles(f32 (&sums)[4], const u32 (&a)[4], u32 nearB, u32 farB) {
  const auto both = [](u32 near, u32 far) { return near | u64(far) << 32; };
  for (int part = 0; part < 4; ++part) {
    const u64 rows[2] = {fromLane(both(a[0], a[2]), 4 * rowOfLane() + part),
                         fromLane(both(a[1], a[3]), 4 * rowOfLane() + part)};
    const u64 columns[2] = {fromLane(both(nearB, farB), 4 * columnOfLane() + part),
                            fromLane(both(nearB, farB), 4 * (columnOfLane() + 1) + part)};
    for (int i = 0; i < 4; ++i) {
      for (int shift = 0; shift < 64; shift += 16)
        sums[i] = fma(widen(T{u16(rows[i / 2] >> shift)}), widen(T{u16(columns[i % 2] >> shift)}),
                      sums[i]);
    }
  }
}

#endif
