// Attention and RaggedAttention, as heads that the threads share.

#include "kernels.h"
#include "mir/ir/ragged.h"
#include "products/attention_heads.h"
#include "products/few_query_attention.h"
#include "products/matrices.h"

namespace mir::cpu {
namespace {

using Head = AttentionHeads::Head;

Head headIn(const LoopNest::Planes& planes, size_t firstMask, const Launch& launch,
            const AttentionHeads::Sizes& sizes) {
  const size_t count = launch.operands.size();
  return {.sizes = sizes,
          .queries = planes[0],
          .keys = planes[1],
          .values = planes[2],
          .masks = std::span(planes).subspan(firstMask, count - firstMask),
          .result = planes[count]};
}

void forgetMasks(const Machine& machine, const Launch& launch, size_t bytesPerWorker) {
  for (int worker = 0; worker < machine.pool.threads(); ++worker)
    AttentionHeads::forget(Scratch(launch.workspace, bytesPerWorker, worker));
}

struct AttentionSchedule {
  Matrices heads;
  /// If it is set, the rest is not.
  std::optional<FewQueryAttention::Schedule> fewQueries = {};
  AttentionHeads::Sizes sizes = {};
  int64_t blocks = 0;
  int64_t partsPerHead = 0;
  double workPerPart = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class AttentionKernel : public ScheduledKernel<AttentionSchedule> {
 public:
  AttentionKernel(const Scoring& scoring, const Request& request)
      : machine_(request.machine),
        firstMask_(scoring.firstMask),
        heads_(scoring, request),
        fewQueries_(scoring, request) {}

 private:
  bool dependsOnViewsAlone() const override { return true; }

  AttentionSchedule schedule(const Launch& launch) const override {
    AttentionSchedule s = {.heads = Matrices(launch, 2)};
    s.fewQueries = fewQueries_.schedule(launch, s.heads);
    if (s.fewQueries) {
      s.workspaceBytes = s.fewQueries->workspaceBytes;
      return s;
    }
    s.sizes = {.queries = s.heads.rows(),
               .keys = lastExtent(launch.operands[1], 2),
               .depth = lastExtent(launch.operands[0]),
               .columns = s.heads.columns()};
    s.blocks = ceilDivide(s.sizes.queries, heads_.blockRows(s.sizes));
    // A head is split only if there are too few, since each part packs the keys and values again.
    const double work = AttentionHeads::workOf(s.sizes);
    s.partsPerHead = std::min(machine_.tasksForEach(s.heads.count(), work), s.blocks);
    s.workPerPart = work / static_cast<double>(s.partsPerHead);
    s.bytesPerWorker = heads_.bytesPerWorker(s.sizes);
    s.workspaceBytes = machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const AttentionSchedule& s, const Launch& launch) const override {
    if (s.fewQueries) return fewQueries_.follow(*s.fewQueries, launch, s.heads);
    forgetMasks(machine_, launch, s.bytesPerWorker);
    const auto attendParts = [&](int64_t first, int64_t last, int worker) {
      LoopNest::Planes planes;
      for (int64_t task = first; task < last; ++task) {
        s.heads.locate(task / s.partsPerHead, planes);
        const int64_t part = task % s.partsPerHead;
        heads_.attend(headIn(planes, firstMask_, launch, s.sizes), s.blocks * part / s.partsPerHead,
                      s.blocks * (part + 1) / s.partsPerHead,
                      Scratch(launch.workspace, s.bytesPerWorker, worker));
      }
    };
    machine_.forRanges(s.heads.count() * s.partsPerHead, s.workPerPart, attendParts);
  }

  const Machine& machine_;
  size_t firstMask_;
  AttentionHeads heads_;
  FewQueryAttention fewQueries_;
};

struct RaggedSchedule {
  LoopNest heads;
  int64_t longest = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class RaggedKernel : public ScheduledKernel<RaggedSchedule> {
 public:
  RaggedKernel(const ops::RaggedAttention& op, const Scoring& scoring, const Request& request)
      : machine_(request.machine),
        op_(op),
        firstMask_(scoring.firstMask),
        heads_(scoring, request) {}

 private:
  static constexpr size_t kStarts = 3;

  static AttentionHeads::Sizes sizesOf(const Launch& launch, int64_t length) {
    return {.queries = length,
            .keys = length,
            .depth = lastExtent(launch.operands[0]),
            .columns = lastExtent(launch.results[0])};
  }

  RaggedSchedule schedule(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    RaggedSchedule s = {.heads = LoopNest(launch.operands, result),
                        .longest = op_.longest.evaluate(launch.bindings)};
    for (int axis = 0; axis < result.rank - 2; ++axis) {
      Loop loop = s.heads.along(axis);
      loop.strides[kStarts] = 0;
      s.heads.push(loop);
    }
    s.bytesPerWorker =
        heads_.bytesPerWorker(sizesOf(launch, std::min(s.longest, lastExtent(result, 2))));
    s.workspaceBytes = machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const RaggedSchedule& s, const Launch& launch) const override {
    const BoundView& given = launch.operands[kStarts];
    const std::span starts(reinterpret_cast<const int64_t*>(given.data), given.shape[0]);
    const int64_t tokens = lastExtent(launch.results[0], 2);
    checkSequenceStarts(starts, tokens, s.longest);
    forgetMasks(machine_, launch, s.bytesPerWorker);

    const int64_t sequences = std::ssize(starts) - 1;
    const int64_t heads = s.heads.size();
    const double work = AttentionHeads::workOf(sizesOf(launch, ceilDivide(tokens, sequences)));
    const int64_t parts = machine_.tasksForEach(sequences * heads, work);
    const auto attendParts = [&](int64_t first, int64_t last, int worker) {
      LoopNest::Planes planes;
      for (int64_t task = first; task < last; ++task) {
        const int64_t sequence = task / parts / heads;
        const AttentionHeads::Sizes sizes =
            sizesOf(launch, starts[sequence + 1] - starts[sequence]);
        const int64_t blocks = ceilDivide(sizes.queries, heads_.blockRows(sizes));
        locate(s, launch, task / parts % heads, starts[sequence], planes);
        heads_.attend(headIn(planes, firstMask_, launch, sizes), blocks * (task % parts) / parts,
                      blocks * (task % parts + 1) / parts,
                      Scratch(launch.workspace, s.bytesPerWorker, worker));
      }
    };
    machine_.forRanges(sequences * heads * parts, work / static_cast<double>(parts), attendParts);
  }

  void locate(const RaggedSchedule& s, const Launch& launch, int64_t head, int64_t firstToken,
              LoopNest::Planes& planes) const {
    const int rank = launch.results[0].rank;
    s.heads.locate(head, s.heads.along(rank - 2), s.heads.along(rank - 1), planes);
    s.heads.shift(planes, firstToken, 0);
    for (const int64_t number : op_.perToken) {
      const size_t operand = firstMask_ + number - 1;
      planes[operand] =
          offset(planes[operand], widthOf(launch.operands[operand].element), 0, firstToken);
    }
  }

  const Machine& machine_;
  ops::RaggedAttention op_;
  size_t firstMask_;
  AttentionHeads heads_;
};

KernelPointer makeAttention(const ops::Attention& op, const Request& request) {
  if (laneOf(request.element(0)) != ElementType::F32) return nullptr;
  return std::make_unique<AttentionKernel>(scoringOf(op, request), request);
}

KernelPointer makeRaggedAttention(const ops::RaggedAttention& op, const Request& request) {
  if (laneOf(request.element(0)) != ElementType::F32 || !request.step.operands[3].isDense({0}))
    return nullptr;
  return std::make_unique<RaggedKernel>(op, scoringOf(op, request), request);
}

}  // namespace

std::vector<KernelRow> attentionKernels() {
  return {kernelFor(makeAttention), kernelFor(makeRaggedAttention)};
}

}  // namespace mir::cpu
