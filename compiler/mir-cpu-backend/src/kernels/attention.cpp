// A few queries at a time meet all the keys, so their scores stay in cache from the first product
// to the second, and the whole score matrix never exists. Each row sees all of its scores at once,
// so a row that is wholly masked gets exactly the answer that its spelling gives.

#include <cmath>

#include "gemm.h"
#include "kernels/kernels.h"
#include "kernels/matrices.h"

namespace mir::cpu {
namespace {

using enum ElementType;

// The scores' formula, leaving floats for the softmax.
Formula widened(const Formula& scores, ElementType type, std::span<const View> extras) {
  if (type == F32) return scores;
  Formula formula;
  std::vector<int> operands = {formula.operand(0, type)};
  for (const View& extra : extras)
    operands.push_back(formula.operand(static_cast<int>(operands.size()), extra.type.element));
  return formula.endingAt(formula.cast(formula.inlineCall(scores, operands), F32));
}

// The weights are left unnormalised, and the narrower output is multiplied by 1 / sum instead.
Epilogue normalising(const Simd& simd, ElementType type) {
  Formula formula;
  const std::array operands = {formula.operand(0, F32), formula.operand(1, F32)};
  const std::array extras = {View{.type = {F32, {}}}};
  return {simd,   formula.endingAt(formula.cast(formula.call(Function::Mul, operands), type)),
          F32,    1,
          extras, std::nullopt};
}

class AttentionKernel : public Kernel {
 public:
  AttentionKernel(const Machine& machine, const ops::Attention& op, const Step& step,
                  ElementType type)
      : machine_(machine),
        width_(static_cast<int64_t>(bytesOf(type))),
        zeroNaN_(op.zeroNaN),
        scores_(
            machine, Words::Floats, type, type,
            Epilogue(machine.simd, widened(op.scores, type, std::span(step.operands).subspan(3)),
                     type, op.scale, std::span(step.operands).subspan(3),
                     step.results[0].type.rank() - 1)),
        values_(machine, Words::Floats, F32, type, normalising(machine.simd, type)) {}

  size_t workspaceBytes(const Launch& launch) const override {
    return Scratch::total(machine_, bytesPerWorker(sizesOf(launch, Matrices(launch, 2))));
  }

  void run(const Launch& launch) const override {
    const Matrices heads(launch, 2);
    const Sizes sizes = sizesOf(launch, heads);
    const double work = static_cast<double>(std::max<int64_t>(heads.rows(), 4)) *
                        static_cast<double>(sizes.keys * (sizes.depth + sizes.columns + 16));
    // A head is split only if there are too few, since each part packs the keys and values again.
    const int64_t wanted =
        ceilDivide(machine_.tasksFor(work * static_cast<double>(heads.count())), heads.count());
    const int64_t parts = std::min(wanted, ceilDivide(heads.rows(), sizes.blockRows));
    const size_t bytes = bytesPerWorker(sizes);
    machine_.forRanges(heads.count() * parts, work / static_cast<double>(parts),
                       [&](int64_t first, int64_t last, int worker) {
                         Nest::Planes planes;
                         for (int64_t task = first; task < last; ++task) {
                           heads.locate(task / parts, planes);
                           attend(launch, sizes, planes, heads.rows() * (task % parts) / parts,
                                  heads.rows() * (task % parts + 1) / parts,
                                  Scratch(launch.workspace, bytes, worker));
                         }
                       });
  }

 private:
  struct Sizes {
    int64_t keys;
    int64_t depth;
    int64_t columns;
    int64_t blockRows;
    int64_t pitch;  // Of the scores.
    bool packs;
  };

  Sizes sizesOf(const Launch& launch, const Matrices& heads) const {
    const int64_t keys = lastExtent(launch.operands[1], 2);
    const int64_t pitch = paddedPitch(keys);
    const int64_t tile = machine_.simd.tileRows;
    const int64_t most =
        std::clamp<int64_t>(machine_.level2Bytes / 4 / (4 * pitch) / tile, 2, 8) * tile;
    return {
        keys,  lastExtent(launch.operands[0]), heads.columns(), evenPart(heads.rows(), most, tile),
        pitch, heads.rows() > 2 * tile};
  }

  size_t bytesPerWorker(const Sizes& s) const {
    const size_t packed = Scratch::bytesFor<float>(scores_.packer().packedSize(s.depth, s.keys)) +
                          Scratch::bytesFor<float>(values_.packer().packedSize(s.keys, s.columns));
    return (s.packs ? packed : 0) + Scratch::bytesFor<float>(s.blockRows * s.pitch) +
           Scratch::bytesFor<float>(s.blockRows) +
           std::max(scores_.scratchBytes(s.blockRows, s.keys, s.depth, s.packs),
                    values_.scratchBytes(s.blockRows, s.columns, s.keys, s.packs));
  }

  void attend(const Launch& launch, const Sizes& s, const Nest::Planes& planes, int64_t first,
              int64_t last, Scratch scratch) const {
    const size_t count = launch.operands.size();
    Product scores = {.columns = s.keys, .depth = s.depth, .b = transposed(planes[1])};
    Product values = {.columns = s.columns, .depth = s.keys, .b = planes[2]};
    if (s.packs) {
      scores.packed = packInto(scratch, scores_, scores);
      values.packed = packInto(scratch, values_, values);
    }
    values.a = scores.result = rowMajorPlane(scratch.take<float>(s.blockRows * s.pitch), s.pitch);
    float* factors = scratch.take<float>(s.blockRows);
    const Plane factorPlane = {reinterpret_cast<std::byte*>(factors), 1, 0};
    values.extras = {&factorPlane, 1};
    std::array<Plane, kMaxFormulaOperands> masks;
    scores.extras = std::span(masks).first(count - 3);

    for (int64_t row = first; row < last; row += s.blockRows) {
      values.rows = scores.rows = std::min(s.blockRows, last - row);
      scores.a = offset(planes[0], width_, row, 0);
      values.result = offset(planes[count], width_, row, 0);
      for (size_t i = 3; i < count; ++i)
        masks[i - 3] =
            offset(planes[i], static_cast<int64_t>(bytesOf(launch.operands[i].element)), row, 0);
      scores_.run(scores, scratch);
      exponentiate(floatsOf(scores.result), scores.rows, s, factors);
      values_.run(values, scratch);
    }
  }

  static const float* packInto(Scratch& scratch, const Gemm& gemm, const Product& product) {
    float* packed = scratch.take<float>(gemm.packer().packedSize(product.depth, product.columns));
    gemm.packer().packRight(packed, product.b, product.depth, product.columns);
    return packed;
  }

  // `factors` get what normalises each row. If one weight is NaN then all are, through their sum.
  void exponentiate(float* scores, int64_t rows, const Sizes& s, float* factors) const {
    machine_.simd.exponentiate(scores, scores, rows, s.pitch, s.keys, factors, nullptr);
    for (int64_t i = 0; i < rows; ++i) {
      const bool isZero = s.keys == 0 || (zeroNaN_ && std::isnan(factors[i]));
      if (isZero) std::fill_n(scores + i * s.pitch, s.keys, 0.0F);
      factors[i] = isZero ? 1 : 1 / factors[i];
    }
  }

  const Machine& machine_;
  int64_t width_;
  bool zeroNaN_;
  Gemm scores_;
  Gemm values_;
};

}  // namespace

KernelPointer makeAttention(const Machine& machine, const ops::Attention& op, const Step& step) {
  const ElementType type = step.operands[0].type.element;
  return laneOf(type) == F32 ? std::make_unique<AttentionKernel>(machine, op, step, type) : nullptr;
}

}  // namespace mir::cpu
