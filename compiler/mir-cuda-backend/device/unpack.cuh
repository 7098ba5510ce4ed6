// Writes packed weights as floats, to rows of whole blocks. Each thread takes a chunk.

struct Arguments {
  PackedWeights weights;
  Raw* result;
};

DEVICE void run(const Arguments& arguments) {
  const i64 chunk = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  const i64 block = chunk / kChunksPerBlock;
  if (block >= arguments.weights.columns * arguments.weights.blocks) return;
  // The columns follow each other without a gap, so each block may pass for one.
  PackedWeights blocks = arguments.weights;
  blocks.blocks = 1;
  const Chunk loaded = loadChunk(blocks, block, chunk % kChunksPerBlock);
  Vector<Raw, kChunk> floats;
#pragma unroll
  for (int i = 0; i < kChunk; ++i) floats.lanes[i] = narrow<Raw>(loaded[i] * loaded.scale);
  reinterpret_cast<Vector<Raw, kChunk>*>(arguments.result)[chunk] = floats;
}
