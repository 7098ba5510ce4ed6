// The weights of a PackedProduct, which are read in chunks that lie within one block.
// Given: Raw, Zero, kBits, kChunkBytes and kChunksPerBlock.

constexpr int kChunk = kChunkBytes * 8 / kBits;  // In weights.

struct PackedWeights {
  const u8* numbers;
  const Raw* scales;
  const Zero* zeroPoints;
  i64 columns, blocks, depth;
};

using Words = Vector<u16, kChunkBytes / 2>;

struct Chunk {
  Words words;
  Value<Raw> scale, zeroPoint;

  // Before it is scaled. Put under the right exponent, a number's bits are a float where they lie,
  // and need neither a shift nor a slow conversion.
  DEVICE Value<Raw> operator[](int i) const {
    const u32 word = words.lanes[i * kBits / 16];
    const int position = i * kBits % 16;
    const u32 power = (127 + 23 - position) << 23;
    const f32 raised = __uint_as_float((word & ((1 << kBits) - 1) << position) | power);
    if constexpr (!kIsReal<Zero>) return raised - (__uint_as_float(power) + f32(zeroPoint));
    return Value<Raw>(raised - __uint_as_float(power)) - zeroPoint;
  }
};

DEVICE Chunk loadChunk(const PackedWeights& weights, i64 column, int chunk) {
  const i64 block = column * weights.blocks + chunk / kChunksPerBlock;
  const Words* words = reinterpret_cast<const Words*>(inGlobalMemory(weights.numbers));
  return {words[block * kChunksPerBlock + chunk % kChunksPerBlock],
          widen(inGlobalMemory(weights.scales)[block]),
          Value<Raw>(widen(inGlobalMemory(weights.zeroPoints)[block]))};
}
