// Each result is a weighted sum of a few of the data's runs, and the terms never exist in memory.

#include "elementwise/conversion.h"
#include "indexing/picks.h"
#include "kernels.h"
#include "mir/ir/axes.h"

namespace mir::cpu {
namespace {

constexpr size_t kFirstIndex = 3;
// The views that Picks is told of: the weights, and the mask.
constexpr size_t kViews = Picks::kFirstOther + 2;
constexpr int64_t kShortestRun = 4;

// The terms of a block of results, without those that the mask leaves out.
struct Sums {
  int64_t count = 0;
  int64_t* places;  // In the result.
  int64_t* ends;    // Of each one's terms.
  int64_t* offsets;
  float* weights;
};

class GatherSumKernel : public Kernel {
 public:
  GatherSumKernel(const Machine& machine, ops::GatherSum op)
      : machine_(machine),
        op_(std::move(op)),
        copy_(machine.isa, ElementType::F32, ElementType::F32) {}

  size_t workspaceBytes(const Launch& launch) const override {
    return machine_.workspaceFor(bytesPerWorker(launch));
  }

  void run(const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const BoundView picked = withSummedAxes(launch);
    const int64_t terms = picked.size() / result.size();
    if (terms == 0)
      return void(std::fill_n(reinterpret_cast<float*>(result.data), result.size(), 0));
    // A lookup is quick along long loops, which a few taps don't make.
    constexpr int64_t kFewTerms = 16;
    const bool isTermMajor = terms <= kFewTerms;
    const Picks picks(launch.operands[0], launch.operands.subspan(kFirstIndex), picked,
                      static_cast<int>(op_.axis), launch.operands.subspan(1, 2),
                      {.axes = op_.axes, .areOutermost = isTermMajor});
    const bool hasRuns =
        picks.run().strides[Picks::kData] == 1 && picks.run().extent >= kShortestRun;
    const double workEach = (hasRuns ? 1 : 4) * kWorkOfFunction;
    const PickTasks tasks(picks, machine_.tasksFor(workEach * static_cast<double>(picked.size())),
                          terms);

    const auto sumTasks = [&](int64_t first, int64_t last, int worker) {
      Scratch scratch(launch.workspace, bytesPerWorker(launch), worker);
      std::array<int64_t*, kViews> offsets = {};
      for (int64_t*& each : offsets) each = scratch.take<int64_t>(tasks.blockSize());
      Sums sums = {.places = scratch.take<int64_t>(tasks.blockSize()),
                   .ends = scratch.take<int64_t>(tasks.blockSize()),
                   .offsets = scratch.take<int64_t>(tasks.blockSize()),
                   .weights = scratch.take<float>(tasks.blockSize())};
      int64_t lookedUp = -1;
      for (int64_t index = first; index < last; ++index) {
        const PickTasks::Task task = tasks[index];
        if (std::exchange(lookedUp, task.firstPosition) != lookedUp) {
          sums.count = task.positions / terms;
          if (isTermMajor) {
            lookUpByTerm(picks, task.firstPosition / terms, sums.count, terms, offsets);
            collect(launch, offsets, {.terms = terms, .termStep = sums.count, .sumStep = 1}, sums);
          } else {
            picks.lookUp(task.firstPosition, task.positions, offsets);
            collect(launch, offsets, {.terms = terms, .termStep = 1, .sumStep = terms}, sums);
          }
        }
        const auto* x = reinterpret_cast<const float*>(launch.operands[0].data) + task.start.data;
        float* out = reinterpret_cast<float*>(result.data) + task.start.picked;
        if (hasRuns) {
          sumRuns(out, x, sums, picks.run(), task.length);
        } else {
          sumElements(out, x, sums, picks.run(), task.length);
        }
      }
    };
    machine_.forRanges(tasks.count(), workEach * tasks.size(), sumTasks);
  }

 private:
  // The result, as it lies under each term.
  BoundView withSummedAxes(const Launch& launch) const {
    BoundView picked = launch.results[0];
    const std::span<const BoundView> indices = launch.operands.subspan(kFirstIndex);
    const int64_t end = picked.rank - (launch.operands[0].rank - op_.axis - std::ssize(indices));
    for (const int64_t axis : op_.axes) {
      picked.strides[axis] = 0;
      for (const BoundView& index : indices) {
        const int64_t own = axis - (end - index.rank);
        if (own >= 0 && index.shape[own] != 1) picked.shape[axis] = index.shape[own];
      }
    }
    return picked;
  }

  size_t bytesPerWorker(const Launch& launch) const {
    const int64_t terms = withSummedAxes(launch).size() / launch.results[0].size();
    return (kViews + 4) * Scratch::bytesFor<int64_t>(std::max(terms, Picks::kMostInBlock));
  }

  static void lookUpByTerm(const Picks& picks, int64_t firstSum, int64_t count, int64_t terms,
                           std::array<int64_t*, kViews> offsets) {
    for (int64_t term = 0; term < terms; ++term) {
      picks.lookUp(picks.positions() / terms * term + firstSum, count, offsets);
      for (int64_t*& each : offsets) each += count;
    }
  }

  // How the offsets of a block lie.
  struct Arrangement {
    int64_t terms;
    int64_t termStep;
    int64_t sumStep;
  };

  static void collect(const Launch& launch, std::array<int64_t*, kViews> offsets, Arrangement block,
                      Sums sums) {
    const auto* weights = reinterpret_cast<const float*>(launch.operands[1].data);
    const auto* mask = reinterpret_cast<const uint8_t*>(launch.operands[2].data);
    int64_t kept = 0;
    for (int64_t sum = 0; sum < sums.count; ++sum) {
      sums.places[sum] = offsets[Picks::kPicked][sum * block.sumStep];
      for (int64_t term = 0; term < block.terms; ++term) {
        const int64_t i = sum * block.sumStep + term * block.termStep;
        sums.offsets[kept] = offsets[Picks::kData][i];
        sums.weights[kept] = weights[offsets[Picks::kFirstOther][i]];
        kept += mask[offsets[Picks::kFirstOther + 1][i]] != 0 ? 1 : 0;
      }
      sums.ends[sum] = kept;
    }
  }

  void sumRun(float* to, const float* x, const Sums& sums, int64_t sum, int64_t length) const {
    const int64_t first = sum > 0 ? sums.ends[sum - 1] : 0;
    machine_.isa.weightedSum(to, x, sums.offsets + first, sums.weights + first,
                             sums.ends[sum] - first, length);
  }

  void sumRuns(float* out, const float* x, const Sums& sums, const Loop& run,
               int64_t length) const {
    const int64_t stride = run.strides[Picks::kPicked];
    if (stride == 1) {
      for (int64_t i = 0; i < sums.count; ++i) sumRun(out + sums.places[i], x, sums, i, length);
      return;
    }
    // Sums that are neighbours in the result are transposed together.
    constexpr int64_t kSide = 64;
    alignas(64) std::array<float, kSide * kSide> tile;
    for (int64_t first = 0, count = 0; first < sums.count; first += count) {
      const int64_t most = std::min(kSide, sums.count - first);
      count = 1;
      while (count < most && sums.places[first + count] == sums.places[first] + count) ++count;
      for (int64_t done = 0; done < length; done += kSide) {
        const int64_t columns = std::min(kSide, length - done);
        for (int64_t i = 0; i < count; ++i)
          sumRun(&tile[i * kSide], x + done, sums, first + i, columns);
        float* corner = out + sums.places[first] + done * stride;
        copy_(transposed(rowMajorPlane(corner, stride)), rowMajorPlane(tile.data(), kSide), count,
              columns);
      }
    }
  }

  // Several rows share the loads of each offset and weight.
  template <int kRows>
  static void sumRows(float* out, const float* x, const Sums& sums, const Loop& run) {
    const int64_t xStride = run.strides[Picks::kData];
    const int64_t outStride = run.strides[Picks::kPicked];
    int64_t term = 0;
    for (int64_t i = 0; i < sums.count; ++i) {
      std::array<float, kRows> totals = {};
      for (; term < sums.ends[i]; ++term) {
        const float* from = x + sums.offsets[term];
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row)
          totals[row] += from[row * xStride] * sums.weights[term];
      }
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) out[sums.places[i] + row * outStride] = totals[row];
    }
  }

  static void sumElements(float* out, const float* x, const Sums& sums, const Loop& run,
                          int64_t length) {
    constexpr int kRows = 4;
    for (int64_t row = 0; row < length;) {
      float* to = out + row * run.strides[Picks::kPicked];
      const float* from = x + row * run.strides[Picks::kData];
      const bool isWhole = row + kRows <= length;
      (isWhole ? sumRows<kRows> : sumRows<1>)(to, from, sums, run);
      row += isWhole ? kRows : 1;
    }
  }

  const Machine& machine_;
  ops::GatherSum op_;
  Conversion copy_;
};

KernelPointer makeGatherSum(const ops::GatherSum& op, const Request& request) {
  if (request.element(0) != ElementType::F32) return nullptr;
  return std::make_unique<GatherSumKernel>(request.machine, op);
}

// Where a picture is sampled many times over, a copy with its channels last pays for itself.
std::optional<Axes> rowMajorIfReread(const Operation& operation, const View& view) {
  constexpr int64_t kFewestChannels = 8;
  const int64_t indices = std::ssize(operation.operands()) - static_cast<int64_t>(kFirstIndex);
  const bool hasChannels = operation.as<ops::GatherSum>()->axis + indices < view.type.rank() &&
                           view.type.shape.back().estimate() >= kFewestChannels;
  if (indices == 1 || !hasChannels || view.strides.back() == 1) return std::nullopt;
  return identityPermutation(view.type.rank());
}

}  // namespace

std::vector<KernelRow> gatherSumKernels() {
  return {kernelFor(makeGatherSum, {.orderOfOperand = rowMajorIfReread})};
}

}  // namespace mir::cpu
