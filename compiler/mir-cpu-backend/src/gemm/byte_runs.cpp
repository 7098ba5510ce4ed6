#include "gemm/byte_runs.h"

#include <algorithm>

#include "mir/support/arithmetic.h"
#include "mir/support/memory.h"

namespace mir::cpu {
namespace {

// 255 * 128 is the last multiple of 255 in an int16.
constexpr int kLargestSum = 128;
constexpr int64_t kDepthStep = 4;
constexpr int64_t kLongestRun = 16;
// In vector instructions, for one vector of one row.
constexpr double kCostOfStep = 2;
constexpr double kCostOfRun = 1.5;
constexpr double kCostOfOutlier = 3.5;
constexpr double kCostOfStepAsPairs = 4;

// The weights of each 16-bit sum are two neighbouring bytes in every line of a panel.
struct Panel {
  int8_t* bytes;
  int64_t steps;
  int64_t lineBytes;
};

// The positive and the negative weights of each sum, totalled over each run.
class RunTotals {
 public:
  // For runs of one step.
  explicit RunTotals(const Panel& panel)
      : perRun_(panel.lineBytes), totals_(panel.steps * panel.lineBytes) {
    for (size_t i = 0; i < totals_.size(); i += 2) {
      const int first = panel.bytes[i];       // NOLINT(bugprone-signed-char-misuse)
      const int second = panel.bytes[i + 1];  // NOLINT(bugprone-signed-char-misuse)
      totals_[i] = static_cast<int16_t>(std::max(first, 0) + std::max(second, 0));
      totals_[i + 1] = static_cast<int16_t>(std::max(-first, 0) + std::max(-second, 0));
    }
  }

  void doubleRuns() {
    const int64_t runs = ceilDivide(std::ssize(totals_) / perRun_, 2);
    totals_.resize(2 * runs * perRun_);
    for (int64_t run = 0; run < runs; ++run) {
      const int16_t* from = &totals_[2 * run * perRun_];
      std::transform(from, from + perRun_, from + perRun_, &totals_[run * perRun_], std::plus());
    }
    totals_.resize(runs * perRun_);
  }

  // An estimate, since each weight that is taken out mends a little over its own size.
  int64_t outliers() const {
    constexpr int kTypicalOutlier = 32;
    int64_t count = 0;
    for (const int total : totals_)
      count += (std::max(total - kLargestSum, 0) + kTypicalOutlier - 1) / kTypicalOutlier;
    return count;
  }

  // Takes out the largest weights of each total that is too large.
  std::vector<Outlier> takeOutliers(const Panel& panel, int64_t runSteps) const {
    std::vector<Outlier> outliers;
    for (int64_t index = 0; index < std::ssize(totals_); ++index) {
      const int sign = index % 2 == 0 ? 1 : -1;
      const int64_t firstStep = index / perRun_ * runSteps;
      const int64_t steps = std::min(runSteps, panel.steps - firstStep);
      const int64_t firstPair = firstStep * panel.lineBytes + index % perRun_ / 2 * 2;
      for (int total = totals_[index]; total > kLargestSum;) {
        const int64_t place = findLargest(panel, firstPair, steps, sign);
        outliers.push_back(outlierAt(panel, place));
        total -= sign * panel.bytes[place];
        panel.bytes[place] = 0;
      }
    }
    return outliers;
  }

 private:
  // The place of the weight that goes furthest towards `sign`, among one pair in each of some
  // steps.
  static int64_t findLargest(const Panel& panel, int64_t firstPair, int64_t steps, int sign) {
    int64_t largest = firstPair;
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t pair = firstPair + step * panel.lineBytes;
      for (const int64_t place : {pair, pair + 1}) {
        if (sign * panel.bytes[place] > sign * panel.bytes[largest]) largest = place;
      }
    }
    return largest;
  }

  static Outlier outlierAt(const Panel& panel, int64_t place) {
    const int64_t step = place / panel.lineBytes;
    return {.k = static_cast<int32_t>(step * kDepthStep + place % kDepthStep),
            .column = static_cast<int16_t>(place % panel.lineBytes / kDepthStep),
            .weight = panel.bytes[place]};
  }

  int64_t perRun_;
  std::vector<int16_t> totals_;
};

// The best length of run for one panel.
struct Runs {
  RunTotals totals;
  int64_t steps;
  double costPerVector;
};

Runs chooseRuns(const Panel& panel, double vectors) {
  const auto costOf = [&](const RunTotals& totals, int64_t steps) {
    return kCostOfStep + kCostOfRun / static_cast<double>(steps) +
           kCostOfOutlier * static_cast<double>(totals.outliers()) / vectors;
  };
  Runs best = {.totals = RunTotals(panel), .steps = 2};
  best.totals.doubleRuns();
  best.costPerVector = costOf(best.totals, best.steps);
  while (best.steps < kLongestRun) {
    Runs longer = {.totals = best.totals, .steps = 2 * best.steps};
    longer.totals.doubleRuns();
    longer.costPerVector = costOf(longer.totals, longer.steps);
    if (longer.costPerVector >= best.costPerVector) break;
    best = std::move(longer);
  }
  return best;
}

}  // namespace

std::optional<ByteRuns> ByteRuns::arrange(const InstructionSet& isa, const Microkernel& microkernel,
                                          const Plane& b, int64_t depth, int64_t columns) {
  if (depth > INT32_MAX) return std::nullopt;
  const Packer packer(isa, microkernel, ElementType::U8, ElementType::I8);
  const std::shared_ptr<std::byte> panels = allocateBytes(packer.packedBytes(depth, columns));
  packer.packRight(panels.get(), b, depth, columns);

  ByteRuns result;
  result.panels_ = panels;
  const int64_t steps = packer.stepsIn(depth);
  const int64_t vectorsPerStep = microkernel.panelWidth / isa.lanes;
  double saving = 0;
  for (int64_t column = 0; column < columns; column += microkernel.panelWidth) {
    const Panel panel = {
        .bytes = reinterpret_cast<int8_t*>(panels.get() + packer.rightBytes(steps, column)),
        .steps = steps,
        .lineBytes = packer.rightBytes(1, microkernel.panelWidth)};
    const Runs runs = chooseRuns(panel, static_cast<double>(steps * vectorsPerStep));
    saving += kCostOfStepAsPairs - runs.costPerVector;
    result.outliers_.push_back(runs.totals.takeOutliers(panel, runs.steps));
    const std::vector<Outlier>& outliers = result.outliers_.back();
    result.runs_.push_back({runs.steps, outliers.data(), std::ssize(outliers)});
  }
  if (saving <= 0) return std::nullopt;
  return result;
}

}  // namespace mir::cpu
