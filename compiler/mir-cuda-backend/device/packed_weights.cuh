// The weights of a PackedProduct, which are read in chunks that lie within one block.
// Given: Raw, Zero, kBits, kChunkBytes and kChunksPerBlock.

constexpr int kChunk = kChunkBytes * 8 / kBits;  // In weights.

struct PackedWeights {
  const u8* numbers;
  const Raw* scales;
  const Zero* zeroPoints;
  i64 columns, blocks, depth;
};

struct Chunk {
  Vector<u8, kChunkBytes> bytes;
  Value<Raw> scale, zeroPoint;

  // Before it is scaled.
  DEVICE Value<Raw> operator[](int i) const {
    const u32 number = bytes.lanes[i * kBits / 8] >> i * kBits % 8 & (1 << kBits) - 1;
    // A small integer, in the low bits of 2^23, is a float without a slow conversion.
    return Value<Raw>(__uint_as_float(number | 0x4b000000u) - 0x1p23f) - zeroPoint;
  }
};

DEVICE Chunk loadChunk(const PackedWeights& weights, i64 column, int chunk) {
  const i64 block = column * weights.blocks + chunk / kChunksPerBlock;
  const u8* first =
      weights.numbers + (block * kChunksPerBlock + chunk % kChunksPerBlock) * kChunkBytes;
  return {*reinterpret_cast<const Vector<u8, kChunkBytes>*>(first), widen(weights.scales[block]),
          Value<Raw>(widen(weights.zeroPoints[block]))};
}
