#include "integers/byte_runs.h"

#include <bit>
#include <climits>
#include <cmath>
#include <cstring>

namespace mir::cpu {
namespace {

constexpr int64_t kDepthStep = 4;
constexpr int64_t kLongestRun = 16;

// The weights of each 16-bit sum are two neighbouring bytes in every line of a run.
struct Run {
  int8_t* lines;
  int64_t segment;
  int64_t firstStep;
  int64_t steps;
};

// What the positive weights of a sum may add up to, and the negative ones.
int limitOf(const Runs& runs) {
  return INT16_MAX / (runs.needsWindow != 0 ? kWindowWidth : UINT8_MAX);
}

class RunArranger {
 public:
  RunArranger(const InstructionSet& isa, const PanelLayout& layout, const PanelLayout::Parts& parts)
      : isa_(isa), layout_(layout), parts_(parts) {}

  Runs fastest() const {
    Runs best = {.steps = 1, .needsWindow = 1};
    double leastCost = costOf(best);
    for (const int needsWindow : {1, 0}) {
      double last = HUGE_VAL;
      for (int steps = 1; steps <= std::min(kLongestRun, layout_.segmentSteps()); steps *= 2) {
        const double cost = costOf({steps, needsWindow});
        if (cost >= last) break;
        if (cost < leastCost) best = {steps, needsWindow};
        leastCost = std::min(leastCost, cost);
        last = cost;
      }
    }
    return best;
  }

  // Changes nothing, and returns false, if there is no room for them all.
  bool tryTakeOutliers(const Runs& runs) {
    count_ = 0;
    bool hasRoom = true;
    for (int64_t panel = 0; panel < layout_.panels(); ++panel) {
      forEachOverflow(panel, runs, layout_.segmentSteps(),
                      [&](const Run& run, int64_t pair, int sign) {
                        while (hasRoom && totalOf(run, pair, sign) > limitOf(runs)) {
                          hasRoom = count_ < std::ssize(parts_.outliers);
                          if (hasRoom) takeLargest(run, pair, sign);
                        }
                      });
      parts_.firstOutlierOfPanel[panel + 1] = static_cast<int32_t>(count_);
    }
    if (!hasRoom) putOutliersBack();
    return hasRoom;
  }

 private:
  // In vector instructions, for one vector of one row, by a sample of the weights.
  double costOf(const Runs& runs) const {
    constexpr double kCostOfStep = 2;
    constexpr double kCostOfRun = 1.1;
    constexpr double kCostOfOutlier = 8;
    constexpr double kCostOfWindow = 0.4;
    constexpr int64_t kSampledSteps = 128;
    const int64_t steps = std::min(layout_.segmentSteps(), kSampledSteps / 4);
    const int64_t panels =
        std::min(ceilDivide(kSampledSteps, steps * layout_.segments()), layout_.panels());
    double outliers = 0;
    for (int64_t i = 0; i < panels; ++i) {
      forEachOverflow(i * layout_.panels() / panels, runs, steps,
                      [&](const Run&, int64_t, int) { ++outliers; });
    }
    const int64_t vectors =
        panels * layout_.segments() * steps * layout_.microkernel().panelWidth / isa_.lanes;
    return kCostOfStep + kCostOfRun / runs.steps + kCostOfWindow * runs.needsWindow +
           kCostOfOutlier * outliers / static_cast<double>(vectors);
  }

  int8_t* lineAt(int64_t panel, int64_t segment, int64_t step) const {
    return reinterpret_cast<int8_t*>(parts_.panels) + panel * layout_.panelBytes() +
           segment * layout_.segmentBytes() + step * layout_.lineBytes();
  }

  int totalOf(const Run& run, int64_t pair, int sign) const {
    int total = 0;
    for (int64_t step = 0; step < run.steps; ++step) {
      const int8_t* weights = run.lines + step * layout_.lineBytes() + pair;
      total += std::max(sign * weights[0], 0) + std::max(sign * weights[1], 0);
    }
    return total;
  }

  // Calls `visit(run, pair, sign)`, within the first `steps` of each segment. What is left of those
  // after the whole runs is runs of one.
  void forEachOverflow(int64_t panel, const Runs& runs, int64_t steps, const auto& visit) const {
    const int limit = limitOf(runs);
    for (int64_t segment = 0; segment < layout_.segments(); ++segment) {
      for (int64_t step = 0; step < steps;) {
        const Run run = {lineAt(panel, segment, step), segment, step,
                         step + runs.steps <= steps ? runs.steps : 1};
        step += run.steps;
        if (isa_.integers.runFits(reinterpret_cast<const std::byte*>(run.lines), run.steps, limit))
          continue;
        for (int64_t pair = 0; pair < layout_.lineBytes(); pair += 2) {
          for (const int sign : {1, -1}) {
            if (totalOf(run, pair, sign) > limit) visit(run, pair, sign);
          }
        }
      }
    }
  }

  void takeLargest(const Run& run, int64_t pair, int sign) {
    const int64_t lineBytes = layout_.lineBytes();
    int64_t largest = pair;
    for (int64_t step = 0; step < run.steps; ++step) {
      for (const int64_t place : {step * lineBytes + pair, step * lineBytes + pair + 1}) {
        if (sign * run.lines[place] > sign * run.lines[largest]) largest = place;
      }
    }
    const int64_t step = run.firstStep + largest / lineBytes;
    parts_.outliers[count_] = {.segment = static_cast<int32_t>(run.segment),
                               .k = static_cast<int32_t>(step * kDepthStep + largest % kDepthStep),
                               .column = static_cast<int16_t>(largest % lineBytes / kDepthStep),
                               .weight = run.lines[largest]};
    ++count_;
    run.lines[largest] = 0;
  }

  void putOutliersBack() const {
    const int32_t* firsts = parts_.firstOutlierOfPanel;
    for (int64_t panel = 0; panel < layout_.panels(); ++panel) {
      for (const Outlier& outlier :
           parts_.outliers.subspan(firsts[panel], firsts[panel + 1] - firsts[panel])) {
        int8_t* line = lineAt(panel, outlier.segment, outlier.k / kDepthStep);
        line[outlier.column * kDepthStep + outlier.k % kDepthStep] =
            static_cast<int8_t>(outlier.weight);
      }
    }
  }

  const InstructionSet& isa_;
  const PanelLayout& layout_;
  const PanelLayout::Parts& parts_;
  int64_t count_ = 0;
};

}  // namespace

void arrangeRuns(const InstructionSet& isa, const PanelLayout& layout,
                 const PanelLayout::Parts& parts) {
  RunArranger arranger(isa, layout, parts);
  Runs runs = layout.depth() > 0 ? arranger.fastest() : Runs{.steps = 1, .needsWindow = 0};
  // Runs of one step in a window have no outliers.
  while (!arranger.tryTakeOutliers(runs))
    runs = runs.needsWindow != 0 ? Runs{runs.steps / 2, 1} : Runs{runs.steps, 1};
  *parts.runs = runs;
}

Excess* listExcesses(Excess* to, const PanelLayout& layout, const ClampedSegment& row) {
  // A word that is loaded from any byte holds at least this many.
  constexpr int64_t kBitsAtOnce = 56;
  const int64_t depth = layout.segmentDepth();
  const int64_t firstLine = row.segment * layout.segmentBytes();
  const int64_t lineBytes = layout.lineBytes();
  for (int64_t done = 0; done < depth; done += kBitsAtOnce) {
    const uint64_t position = row.first + done;
    uint64_t bits = 0;
    std::memcpy(&bits, row.outside + position / CHAR_BIT, sizeof bits);
    bits = bits >> position % CHAR_BIT & ((uint64_t{1} << std::min(kBitsAtOnce, depth - done)) - 1);
    for (; bits != 0; bits &= bits - 1) {
      const uint64_t k = done + std::countr_zero(bits);
      const int above = row.given[row.first + k] - row.windowStart;
      const auto amount = static_cast<int16_t>(above - std::clamp(above, 0, kWindowWidth));
      *to = {.line = static_cast<int32_t>(firstLine + k / kDepthStep * lineBytes),
             .selector = uint32_t{1} << k % kDepthStep * CHAR_BIT,
             .amount = {amount, amount}};
      ++to;
    }
  }
  return to;
}

}  // namespace mir::cpu
