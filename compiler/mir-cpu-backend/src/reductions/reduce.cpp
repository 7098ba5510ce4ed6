#include <type_traits>

#include "elementwise/conversion.h"
#include "kernels.h"
#include "loops/loop_nest.h"
#include "mir/ir/functions.h"
#include "reductions/combiner.h"

namespace mir::cpu {
namespace {

using ops::Reduction;

// The elements that are converted at once.
constexpr int64_t kBlock = 1024;
// The totals of one task, when vectors run along them, and when each has runs of terms of its own.
constexpr int64_t kMostTotals = 1024;
constexpr int64_t kTotalsOfRuns = 16;
constexpr int64_t kTotalsOfShortRuns = 128;
// The terms that are summed in float32 before they join a total.
constexpr int64_t kMostFloatTerms = 64;

// Elements are read as `Lane`, a block at a time, and totalled as `Total`, which is 64 bits wide.
template <class Lane, class Total>
class ReduceKernel : public Kernel {
 public:
  ReduceKernel(const Machine& machine, const ops::Reduce& op, const Step& step, ElementType total)
      : machine_(machine),
        op_(op),
        type_(step.operands[0].type.element),
        result_(step.results[0].type.element),
        order_(step.operands[0].order()),
        load_(machine.isa, type_, *laneOf(type_)),
        narrow_(machine.isa, total, *laneOf(type_)),
        store_(machine.isa, *laneOf(type_), result_) {
    const Scalar identity = identityOf(op.kind, type_);
    identity_ = isFloat(type_) ? static_cast<Total>(identity.real())
                               : static_cast<Total>(identity.integer());
  }

  void run(const Launch& launch) const override {
    const BoundView& x = launch.operands[0];
    LoopNest kept(launch.operands, launch.results[0]);
    LoopNest reduced({}, x);
    for (const int64_t axis : order_) {
      LoopNest& nest = std::binary_search(op_.axes.begin(), op_.axes.end(), axis) ? reduced : kept;
      nest.push(nest.along(static_cast<int>(axis)));
    }
    // Vectors run along whichever of the two is contiguous in the input.
    const int64_t count = reduced.size();
    const Loop columns = kept.pop();
    const Loop terms = reduced.pop();
    constexpr int64_t kFewTerms = 12;
    const bool alongResult =
        columns.strides[0] == 1 || (terms.extent <= kFewTerms && columns.extent > terms.extent);
    const int64_t runsOfTerms = count > 0 ? reduced.size() : 0;
    const int64_t runsAtOnce = count <= kBlock ? kTotalsOfShortRuns : kTotalsOfRuns;
    const int64_t step =
        alongResult ? totalsAtOnce(kept.size(), columns.extent, count) : runsAtOnce;
    const int64_t blocks = ceilDivide(columns.extent, step);
    const int64_t width = widthOf(type_);

    const auto reduceBlocks = [&](int64_t first, int64_t last, int /*worker*/) {
      LoopNest::Planes planes;
      LoopNest::Planes inner;
      std::array<Total, kMostTotals> storage;
      for (int64_t item = first; item < last; ++item) {
        kept.locate(item / blocks, {}, columns, planes);
        const int64_t column = item % blocks * step;
        const std::span<Total> totals(storage.data(), std::min(step, columns.extent - column));
        std::fill(totals.begin(), totals.end(), identity_);
        std::byte* const start = offset(planes[0], width, 0, column).data;
        for (int64_t outer = 0; outer < runsOfTerms; ++outer) {
          reduced.locate(outer, terms, {}, inner);
          const Plane block = {.data = start + (inner[0].data - x.data),
                               .row = terms.strides[0],
                               .column = planes[0].column};
          if (alongResult) {
            accumulateRows(totals, block, terms.extent);
          } else {
            accumulateColumns(totals, block, terms.extent);
          }
        }
        finish(offset(planes[1], widthOf(result_), 0, column), totals, count);
      }
    };
    const double work =
        kWorkOfFunction * static_cast<double>(count * std::min(step, columns.extent));
    machine_.forRanges(kept.size() * blocks, work, reduceBlocks);
  }

 private:
  // Fewer than would fit, if the threads need that.
  int64_t totalsAtOnce(int64_t lines, int64_t columns, int64_t terms) const {
    constexpr int64_t kCacheLineOfFloats = 16;
    const double work = kWorkOfFunction * static_cast<double>(columns * terms);
    const int64_t parts =
        std::min<int64_t>(machine_.tasksForEach(lines, work), machine_.pool.threads());
    return std::min(kMostTotals, roundUp(ceilDivide(columns, parts), kCacheLineOfFloats));
  }

  const Lane* read(const Plane& from, int64_t count, std::array<Lane, kBlock>& buffer) const {
    if (from.column == 1 && laneOf(type_) == type_) return reinterpret_cast<const Lane*>(from.data);
    load_(rowMajorPlane(buffer.data(), 0), from, 1, count);
    return buffer.data();
  }

  // In both, each row of `block` holds one term of every total.

  void accumulateRows(std::span<Total> totals, const Plane& block, int64_t terms) const {
    const int64_t width = widthOf(type_);
    std::array<Lane, kBlock> buffer;
    withCombiner<Total>(op_.kind, [&](auto combine) {
      if (type_ == ElementType::F32 && block.column == 1 && op_.kind != Reduction::Product) {
        for (int64_t term = 0; term < terms; term += kMostFloatTerms) {
          combineFloats(buffer.data(), offset(block, width, term, 0),
                        std::min(kMostFloatTerms, terms - term), std::ssize(totals));
          for (size_t i = 0; i < totals.size(); ++i) totals[i] = combine(totals[i], buffer[i]);
        }
        return;
      }
      for (int64_t term = 0; term < terms; ++term) {
        const Lane* row = read(offset(block, width, term, 0), std::ssize(totals), buffer);
        for (size_t i = 0; i < totals.size(); ++i) totals[i] = combine(totals[i], row[i]);
      }
    });
  }

  // A few long rows at a time, which the prefetchers can follow.
  void combineFloats(Lane* out, const Plane& block, int64_t terms, int64_t columns) const {
    const int64_t atOnce = std::max<int64_t>(4 * kBlock / columns, 8);
    for (int64_t term = 0; term < terms; term += atOnce) {
      const Terms some = {.first = offset(block, kFloatBytes, term, 0),
                          .stride = block.row,
                          .count = std::min(atOnce, terms - term),
                          .accumulate = term > 0};
      machine_.isa.combine(combinerOf(op_.kind), rowMajorPlane(out, 0), some, 1, columns);
    }
  }

  void accumulateColumns(std::span<Total> totals, const Plane& block, int64_t terms) const {
    const int64_t width = widthOf(type_);
    std::array<Lane, kBlock> buffer;
    withCombiner<Total>(op_.kind, [&](auto combine) {
      if (type_ == ElementType::F32 && block.row == 1 && terms > 0 && terms <= kBlock &&
          op_.kind != Reduction::Product) {
        std::array<float, kTotalsOfShortRuns> ofRuns;
        machine_.isa.reduceRows(combinerOf(op_.kind), ofRuns.data(), transposed(block),
                                std::ssize(totals), terms);
        for (size_t i = 0; i < totals.size(); ++i) totals[i] = combine(totals[i], ofRuns[i]);
        return;
      }
      for (int64_t i = 0; i < std::ssize(totals); ++i) {
        for (int64_t term = 0; term < terms; term += kBlock) {
          const int64_t count = std::min(kBlock, terms - term);
          const Lane* run = read(offset(transposed(block), width, i, term), count, buffer);
          totals[i] = this->combineRun(totals[i], run, count, combine);
        }
      }
    });
  }

  Total combineRun(Total total, const Lane* run, int64_t count, auto combine) const {
    if constexpr (std::is_same_v<Lane, float>) {
      if (op_.kind != Reduction::Product)
        return combine(total, machine_.isa.reduce(combinerOf(op_.kind), run, count));
    }
    for (int64_t k = 0; k < count; ++k) total = combine(total, run[k]);
    return total;
  }

  void finish(const Plane& out, std::span<Total> totals, int64_t count) const {
    if (op_.kind == Reduction::Mean && (count > 0 || isFloat(type_))) {
      for (Total& total : totals) total /= static_cast<Total>(count);
    }
    std::array<Lane, kMostTotals> lanes;
    narrow_(rowMajorPlane(lanes.data(), 0), rowMajorPlane(totals.data(), 0), 1, std::ssize(totals));
    store_(out, rowMajorPlane(lanes.data(), 0), 1, std::ssize(totals));
  }

  const Machine& machine_;
  ops::Reduce op_;
  ElementType type_;
  ElementType result_;
  Axes order_;
  Total identity_;
  Conversion load_;
  Conversion narrow_;
  Conversion store_;
};

template <class Lane, class Total>
class CumulativeKernel : public Kernel {
 public:
  CumulativeKernel(const Machine& machine, const ops::Cumulative& op, const Step& step,
                   ElementType /*total*/)
      : machine_(machine),
        op_(op),
        type_(step.operands[0].type.element),
        result_(step.results[0].type.element),
        load_(machine.isa, type_, *laneOf(type_)),
        store_(machine.isa, *laneOf(type_), result_) {}

  void run(const Launch& launch) const override {
    const auto axis = static_cast<int>(op_.axis);
    LoopNest nest(launch.operands, launch.results[0]);
    nest.pushAxes(0, axis);
    nest.pushAxes(axis + 1, launch.results[0].rank);
    const Loop line = nest.along(axis);
    const auto runLines = [&](int64_t first, int64_t last, int /*worker*/) {
      LoopNest::Planes planes;
      for (int64_t item = first; item < last; ++item) {
        nest.locate(item, {}, line, planes);
        withCombiner<Total>(op_.kind, [&](auto combine) {
          this->runLine(planes[1], planes[0], line.extent, combine);
        });
      }
    };
    // Each element waits for the one before it, so nothing is vectorised.
    constexpr double kWorkPerElement = 32;
    machine_.forRanges(nest.size(), kWorkPerElement * static_cast<double>(line.extent), runLines);
  }

 private:
  void runLine(const Plane& out, const Plane& x, int64_t length, auto combine) const {
    const int64_t width = widthOf(type_);
    std::array<Lane, kBlock> buffer;
    const Plane block = rowMajorPlane(buffer.data(), 0);
    Total total = 0;
    for (int64_t start = 0; start < length; start += kBlock) {
      const int64_t count = std::min(kBlock, length - start);
      load_(block, offset(x, width, 0, start), 1, count);
      for (int64_t i = 0; i < count; ++i) {
        total = start + i == 0 ? Total{buffer[0]} : combine(total, buffer[i]);
        buffer[i] = static_cast<Lane>(total);
      }
      store_(offset(out, widthOf(result_), 0, start), block, 1, count);
    }
  }

  const Machine& machine_;
  ops::Cumulative op_;
  ElementType type_;
  ElementType result_;
  Conversion load_;
  Conversion store_;
};

template <template <class, class> class Family>
KernelPointer makeForLane(const auto& op, const Request& request) {
  const Machine& machine = request.machine;
  const Step& step = request.step;
  using enum ElementType;
  const ElementType lane = *laneOf(step.operands[0].type.element);
  if (lane == F32) return std::make_unique<Family<float, double>>(machine, op, step, F64);
  if (lane == F64) return std::make_unique<Family<double, double>>(machine, op, step, F64);
  if (lane == I32) return std::make_unique<Family<int32_t, int64_t>>(machine, op, step, I64);
  if (lane == I64) return std::make_unique<Family<int64_t, int64_t>>(machine, op, step, I64);
  return std::make_unique<Family<uint64_t, uint64_t>>(machine, op, step, U64);
}

KernelPointer makeReduce(const ops::Reduce& op, const Request& request) {
  return makeForLane<ReduceKernel>(op, request);
}

KernelPointer makeCumulative(const ops::Cumulative& op, const Request& request) {
  return makeForLane<CumulativeKernel>(op, request);
}

}  // namespace

std::vector<KernelRow> reductionKernels() {
  return {kernelFor(makeReduce), kernelFor(makeCumulative)};
}

}  // namespace mir::cpu
