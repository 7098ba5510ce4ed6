#include "products/few_query_attention.h"

#include <numeric>

#include "gemm/gemm.h"

namespace mir::cpu {
namespace {

using enum ElementType;

// While one chunk is used, the next is fetched.
constexpr int64_t kChunkKeys = 32;

int64_t partsFor(int64_t heads, int64_t keys, int64_t threads) {
  constexpr int64_t kLeastKeys = 64;
  constexpr int64_t kEnoughHeadsPerThread = 4;
  if (heads >= kEnoughHeadsPerThread * threads) return 1;
  return std::clamp<int64_t>(keys / kLeastKeys, 1, threads / std::gcd(threads, heads));
}

}  // namespace

FewQueryAttention::FewQueryAttention(const Scoring& scoring, const Request& request)
    : machine_(request.machine),
      scale_(static_cast<float>(scoring.scale)),
      zeroNaN_(scoring.zeroNaN),
      firstMask_(scoring.firstMask),
      widenQueries_(machine_.isa, request.element(0), F32),
      keys_{request.element(1), {machine_.isa, request.element(1), F32}},
      values_{request.element(2), {machine_.isa, request.element(2), F32}},
      scores_(machine_.isa, scoring.formula, request.declaredElement(), 1,
              request.extras(firstMask_), std::nullopt) {}

std::optional<FewQueryAttention::Schedule> FewQueryAttention::schedule(
    const Launch& launch, const Matrices& heads) const {
  constexpr int64_t kMostQueries = 8;
  Schedule s = {.keys = lastExtent(launch.operands[1], 2),
                .depth = lastExtent(launch.operands[0]),
                .partials = {}};
  const int64_t rows = heads.rows();
  if (rows > kMostQueries || s.keys < kChunkKeys || s.depth == 0 ||
      launch.results[0].element != F32)
    return std::nullopt;
  s.partials = {.parts = partsFor(heads.count(), s.keys, machine_.pool.threads()),
                .rows = rows,
                .columns = heads.columns()};
  s.bytesPerWorker = Scratch::bytesFor<float>(rows * s.depth) +
                     Scratch::bytesFor<float>(rows * paddedPitch(s.keys)) +
                     Scratch::bytesFor<float>(kChunkKeys * std::max(s.depth, heads.columns())) +
                     scores_.scratchBytes();
  s.workspaceBytes =
      machine_.workspaceFor(s.bytesPerWorker) + heads.count() * s.partials.floats() * sizeof(float);
  return s;
}

void FewQueryAttention::follow(const Schedule& s, const Launch& launch,
                               const Matrices& heads) const {
  const auto partialsOf = [&](int64_t head) {
    std::byte* first = launch.workspace + machine_.workspaceFor(s.bytesPerWorker);
    PartialSoftmaxes partials = s.partials;
    partials.data = reinterpret_cast<float*>(first) + head * partials.floats();
    return partials;
  };
  const int64_t parts = s.partials.parts;
  const auto attendToParts = [&](int64_t first, int64_t last, int worker) {
    LoopNest::Planes planes;
    for (int64_t task = first; task < last; ++task) {
      heads.locate(task / parts, planes);
      attendToPart(s, launch, planes, task % parts, partialsOf(task / parts),
                   Scratch(launch.workspace, s.bytesPerWorker, worker));
    }
  };
  // An element from memory takes as long as this many multiply-adds.
  constexpr double kWorkOfElement = 12;
  const int64_t elements = s.keys / parts * (s.depth + heads.columns());
  machine_.forRanges(heads.count() * parts, kWorkOfElement * static_cast<double>(elements),
                     attendToParts);

  LoopNest::Planes planes;
  for (int64_t head = 0; head < heads.count(); ++head) {
    heads.locate(head, planes);
    partialsOf(head).merge(planes[launch.operands.size()], zeroNaN_);
  }
}

KeyChunk FewQueryAttention::Cache::chunkAt(const Plane& plane, int64_t first, int64_t end,
                                           int64_t width, float* spare) const {
  const int64_t bytes = widthOf(element);
  const Plane rows = offset(plane, bytes, first, 0);
  KeyChunk chunk = {.data = floatsOf(rows),
                    .pitch = rows.row,
                    .count = std::min(kChunkKeys, end - first),
                    .width = width};
  if (plane.column == 1 && first + kChunkKeys < end) {
    chunk.ahead = offset(rows, bytes, kChunkKeys, 0).data;
    chunk.aheadPitch = rows.row * bytes;
    chunk.aheadBytes = width * bytes;
  }
  if (element == F32 && plane.column == 1) return chunk;
  widen(rowMajorPlane(spare, width), rows, chunk.count, width);
  chunk.data = spare;
  chunk.pitch = width;
  return chunk;
}

void FewQueryAttention::attendToPart(const Schedule& s, const Launch& launch,
                                     LoopNest::Planes& planes, int64_t part,
                                     const PartialSoftmaxes& partials, Scratch scratch) const {
  const InstructionSet& isa = machine_.isa;
  const int64_t first = s.keys * part / partials.parts;
  const int64_t end = s.keys * (part + 1) / partials.parts;
  const int64_t rows = partials.rows;
  const Plane queries = rowMajorPlane(scratch.take<float>(rows * s.depth), s.depth);
  const Plane scores =
      rowMajorPlane(scratch.take<float>(rows * paddedPitch(s.keys)), paddedPitch(s.keys));
  float* spare = scratch.take<float>(kChunkKeys * std::max(s.depth, partials.columns));
  const auto scoresFrom = [&](int64_t key) { return offset(scores, kFloatBytes, 0, key); };

  widenQueries_(queries, planes[0], rows, s.depth);
  for (int64_t key = first; key < end; key += kChunkKeys)
    isa.scoreKeys(scoresFrom(key), queries, rows, scale_,
                  keys_.chunkAt(planes[1], key, end, s.depth, spare));
  const auto masks = std::span(planes).subspan(firstMask_, launch.operands.size() - firstMask_);
  scores_.complete(scores, scoresFrom(first), masks,
                   {.rows = rows, .column = first, .columns = end - first}, scratch);
  partials.exponentiate(isa, part, scoresFrom(first), end - first, zeroNaN_);

  const Plane sums = partials.resultsOf(part);
  for (int64_t row = 0; row < rows; ++row)
    std::fill_n(floatsOf(sums) + row * sums.row, partials.columns, 0.0F);
  for (int64_t key = first; key < end; key += kChunkKeys)
    isa.addValues(sums, scoresFrom(key), rows,
                  values_.chunkAt(planes[2], key, end, partials.columns, spare));
}

}  // namespace mir::cpu
