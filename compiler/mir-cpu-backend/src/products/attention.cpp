// A few queries at a time meet all the keys, so their scores stay in cache from the first product
// to the second, and the whole score matrix never exists. Each row sees all of its scores at once,
// so a row that is wholly masked gets exactly the answer that its spelling gives.

#include <cmath>

#include "gemm/choice.h"
#include "gemm/gemm.h"
#include "kernels.h"
#include "products/few_query_attention.h"
#include "products/matrices.h"

namespace mir::cpu {
namespace {

using enum ElementType;

constexpr size_t kFirstMask = 3;

// The scores' formula, leaving floats for the softmax.
Formula widened(const Formula& scores, ElementType type, std::span<const View> extras) {
  if (type == F32) return scores;
  Formula formula;
  std::vector<int> operands = {formula.operand(0, type)};
  for (const View& extra : extras)
    operands.push_back(formula.operand(static_cast<int>(operands.size()), extra.type.element));
  return formula.endingAt(formula.cast(formula.inlineCall(scores, operands), F32));
}

Gemm productForScores(const ops::Attention& op, const Request& request) {
  const Machine& machine = request.machine;
  const ElementType type = request.declaredElement();
  const std::span<const View> masks = request.extras(kFirstMask);
  const size_t keyAxis = request.step.results[0].type.rank() - 1;
  Epilogue epilogue(machine.isa, widened(op.scores, type, masks), type, op.scale, masks, keyAxis);
  return {machine, plainMicrokernel(machine), request.element(0), request.element(1),
          std::move(epilogue)};
}

// The weights are left unnormalised, and the narrower output is multiplied by 1 / sum instead.
Gemm productForValues(const Request& request) {
  const Machine& machine = request.machine;
  Formula formula;
  const std::array operands = {formula.operand(0, F32), formula.operand(1, F32)};
  const int normalised =
      formula.cast(formula.call(Function::Mul, operands), request.resultElement());
  const std::array factors = {View{.type = {F32, {}}}};
  Epilogue epilogue(machine.isa, formula.endingAt(normalised), F32, 1, factors, std::nullopt);
  return {machine, plainMicrokernel(machine), F32, request.element(2), std::move(epilogue)};
}

struct AttentionSchedule {
  Matrices heads;
  /// If it is set, the rest is not.
  std::optional<FewQueryAttention::Schedule> fewQueries = {};
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t blockRows = 0;
  int64_t scorePitch = 0;
  bool packs = false;
  int64_t partsPerHead = 0;
  double workPerPart = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class AttentionKernel : public ScheduledKernel<AttentionSchedule> {
 public:
  AttentionKernel(const ops::Attention& op, const Request& request)
      : machine_(request.machine),
        queryWidth_(widthOf(request.element(0))),
        resultWidth_(widthOf(request.resultElement())),
        zeroNaN_(op.zeroNaN),
        scores_(productForScores(op, request)),
        values_(productForValues(request)),
        fewQueries_(op, widened(op.scores, request.declaredElement(), request.extras(kFirstMask)),
                    request) {}

 private:
  bool dependsOnViewsAlone() const override { return true; }

  AttentionSchedule schedule(const Launch& launch) const override {
    AttentionSchedule s = {.heads = Matrices(launch, 2)};
    s.fewQueries = fewQueries_.schedule(launch, s.heads);
    if (s.fewQueries) {
      s.workspaceBytes = s.fewQueries->workspaceBytes;
      return s;
    }
    const int64_t queries = s.heads.rows();
    s.keys = lastExtent(launch.operands[1], 2);
    s.depth = lastExtent(launch.operands[0]);
    s.scorePitch = paddedPitch(s.keys);

    // A block's scores take a quarter of the cache, if that is a sensible number of tiles.
    constexpr int64_t kFewestTiles = 2;
    constexpr int64_t kMostTiles = 8;
    const int64_t tileRows = scores_.microkernel().tileRows;
    const int64_t rowsFitting = machine_.level2Bytes / 4 / (s.scorePitch * kFloatBytes);
    const int64_t tiles = std::clamp(rowsFitting / tileRows, kFewestTiles, kMostTiles);
    s.blockRows = evenPart(queries, tiles * tileRows, tileRows);
    s.packs = queries > kFewestTiles * tileRows;

    // Few rows take as long as several, because they wait for memory.
    constexpr int64_t kRowsOfMemory = 4;
    constexpr int64_t kWorkOfSoftmax = 16;
    const int64_t workPerScore = s.depth + kWorkOfSoftmax + s.heads.columns();
    const double work = static_cast<double>(std::max(queries, kRowsOfMemory)) *
                        static_cast<double>(s.keys * workPerScore);
    // A head is split only if there are too few, since each part packs the keys and values again.
    s.partsPerHead =
        std::min(machine_.tasksForEach(s.heads.count(), work), ceilDivide(queries, s.blockRows));
    s.workPerPart = work / static_cast<double>(s.partsPerHead);
    s.bytesPerWorker = bytesPerWorker(s);
    s.workspaceBytes = machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  size_t bytesPerWorker(const AttentionSchedule& s) const {
    const int64_t columns = s.heads.columns();
    size_t bytes = Scratch::bytesFor<float>(s.blockRows * s.scorePitch);
    bytes += Scratch::bytesFor<float>(s.blockRows);
    if (s.packs) {
      bytes += Scratch::bytesFor(scores_.packer().packedBytes(s.depth, s.keys));
      bytes += Scratch::bytesFor(values_.packer().packedBytes(s.keys, columns));
    }
    return bytes + std::max(scores_.scratchBytes(s.blockRows, s.keys, s.depth, s.packs),
                            values_.scratchBytes(s.blockRows, columns, s.keys, s.packs));
  }

  void follow(const AttentionSchedule& s, const Launch& launch) const override {
    if (s.fewQueries) return fewQueries_.follow(*s.fewQueries, launch, s.heads);
    const auto attendParts = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace, s.bytesPerWorker, worker);
      LoopNest::Planes planes;
      for (int64_t task = first; task < last; ++task) {
        s.heads.locate(task / s.partsPerHead, planes);
        const int64_t part = task % s.partsPerHead;
        const int64_t firstQuery = s.heads.rows() * part / s.partsPerHead;
        const int64_t lastQuery = s.heads.rows() * (part + 1) / s.partsPerHead;
        attend(launch, s, planes, firstQuery, lastQuery, scratch);
      }
    };
    machine_.forRanges(s.heads.count() * s.partsPerHead, s.workPerPart, attendParts);
  }

  void attend(const Launch& launch, const AttentionSchedule& s, const LoopNest::Planes& planes,
              int64_t firstQuery, int64_t lastQuery, Scratch scratch) const {
    const size_t count = launch.operands.size();
    Product scores = {.columns = s.keys, .depth = s.depth, .b = transposed(planes[1])};
    Product values = {.columns = s.heads.columns(), .depth = s.keys, .b = planes[2]};
    if (s.packs) {
      scores.packed.panels = packInto(scratch, scores_.packer(), scores);
      values.packed.panels = packInto(scratch, values_.packer(), values);
    }
    scores.result = rowMajorPlane(scratch.take<float>(s.blockRows * s.scorePitch), s.scorePitch);
    values.a = scores.result;
    float* factors = scratch.take<float>(s.blockRows);
    const Plane factorPlane = {
        .data = reinterpret_cast<std::byte*>(factors), .row = 1, .column = 0};
    values.extras = {&factorPlane, 1};
    std::array<Plane, kMaxFormulaOperands> masks;
    scores.extras = std::span(masks).first(count - kFirstMask);

    for (int64_t row = firstQuery; row < lastQuery; row += s.blockRows) {
      scores.rows = std::min(s.blockRows, lastQuery - row);
      values.rows = scores.rows;
      scores.a = offset(planes[0], queryWidth_, row, 0);
      values.result = offset(planes[count], resultWidth_, row, 0);
      for (size_t i = kFirstMask; i < count; ++i)
        masks[i - kFirstMask] = offset(planes[i], widthOf(launch.operands[i].element), row, 0);
      scores_.run(scores, scratch);
      exponentiate(floatsOf(scores.result), scores.rows, s, factors);
      values_.run(values, scratch);
    }
  }

  static const std::byte* packInto(Scratch& scratch, const Packer& packer, const Product& product) {
    std::byte* panels = scratch.take(packer.packedBytes(product.depth, product.columns));
    packer.packRight(panels, product.b, product.depth, product.columns);
    return panels;
  }

  // `factors` get what normalises each row. If one weight is NaN then all are, through their sum.
  void exponentiate(float* scores, int64_t rows, const AttentionSchedule& s, float* factors) const {
    machine_.isa.exponentiate(scores, scores, rows, s.scorePitch, s.keys, factors, nullptr);
    for (int64_t i = 0; i < rows; ++i) {
      const bool isZero = s.keys == 0 || (zeroNaN_ && std::isnan(factors[i]));
      if (isZero) std::fill_n(scores + i * s.scorePitch, s.keys, 0.0F);
      factors[i] = isZero ? 1 : 1 / factors[i];
    }
  }

  const Machine& machine_;
  int64_t queryWidth_;
  int64_t resultWidth_;
  bool zeroNaN_;
  Gemm scores_;
  Gemm values_;
  FewQueryAttention fewQueries_;
};

KernelPointer makeAttention(const ops::Attention& op, const Request& request) {
  if (laneOf(request.element(0)) != F32) return nullptr;
  return std::make_unique<AttentionKernel>(op, request);
}

}  // namespace

std::vector<KernelRow> attentionKernels() { return {kernelFor(makeAttention)}; }

}  // namespace mir::cpu
