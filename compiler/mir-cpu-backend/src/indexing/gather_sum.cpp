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
    const Picks picks(launch.operands[0], launch.operands.subspan(kFirstIndex), picked,
                      static_cast<int>(op_.axis), launch.operands.subspan(1, 2), op_.axes);
    const bool hasRuns =
        picks.run().strides[Picks::kData] == 1 && picks.run().extent >= kShortestRun;
    const double workEach = (hasRuns ? 1 : 4) * kWorkOfFunction;
    const PickTasks tasks(picks, machine_.tasksFor(workEach * static_cast<double>(picked.size())),
                          terms);

    const auto sumTasks = [&](int64_t first, int64_t last, int worker) {
      Scratch scratch(launch.workspace, bytesPerWorker(launch), worker);
      std::array<int64_t*, kViews> offsets = {};
      for (int64_t*& each : offsets) each = scratch.take<int64_t>(tasks.blockSize());
      Sums sums = {.places = offsets[Picks::kPicked],
                   .ends = scratch.take<int64_t>(tasks.blockSize()),
                   .offsets = offsets[Picks::kData],
                   .weights = scratch.take<float>(tasks.blockSize())};
      int64_t lookedUp = -1;
      for (int64_t index = first; index < last; ++index) {
        const PickTasks::Task task = tasks[index];
        if (std::exchange(lookedUp, task.firstPosition) != lookedUp) {
          picks.lookUp(task.firstPosition, task.positions, offsets);
          sums.count = task.positions / terms;
          collect(launch, offsets, terms, sums);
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
    return (kViews + 2) * Scratch::bytesFor<int64_t>(std::max(terms, Picks::kMostInBlock));
  }

  // In place, since it only ever moves an entry forward.
  static void collect(const Launch& launch, std::span<int64_t* const> offsets, int64_t terms,
                      Sums& sums) {
    const auto* weights = reinterpret_cast<const float*>(launch.operands[1].data);
    const auto* mask = reinterpret_cast<const uint8_t*>(launch.operands[2].data);
    int64_t kept = 0;
    for (int64_t sum = 0; sum < sums.count; ++sum) {
      sums.places[sum] = sums.places[sum * terms];
      for (int64_t i = sum * terms; i < (sum + 1) * terms; ++i) {
        sums.offsets[kept] = sums.offsets[i];
        sums.weights[kept] = weights[offsets[Picks::kFirstOther][i]];
        kept += mask[offsets[Picks::kFirstOther + 1][i]] != 0 ? 1 : 0;
      }
      sums.ends[sum] = kept;
    }
  }

  void sumRuns(float* out, const float* x, const Sums& sums, const Loop& run,
               int64_t length) const {
    constexpr int64_t kPiece = 1024;
    std::array<float, kPiece> buffer;
    const int64_t stride = run.strides[Picks::kPicked];
    for (int64_t i = 0; i < sums.count; ++i) {
      const int64_t first = i > 0 ? sums.ends[i - 1] : 0;
      const auto sumInto = [&](float* to, int64_t start, int64_t count) {
        machine_.isa.weightedSum(to, x + start, sums.offsets + first, sums.weights + first,
                                 sums.ends[i] - first, count);
      };
      if (stride == 1) sumInto(out + sums.places[i], 0, length);
      for (int64_t done = 0; stride != 1 && done < length; done += kPiece) {
        const int64_t count = std::min(kPiece, length - done);
        sumInto(buffer.data(), done, count);
        const Plane to = {reinterpret_cast<std::byte*>(out + sums.places[i] + done * stride), 0,
                          stride};
        copy_(to, rowMajorPlane(buffer.data(), 0), 1, count);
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
