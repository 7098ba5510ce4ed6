#include "integers/byte_runs.h"

#include <bit>
#include <climits>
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
};

class RunArranger {
 public:
  RunArranger(const InstructionSet& isa, const PanelLayout& layout, const PanelLayout::Parts& parts)
      : isa_(isa), layout_(layout), parts_(parts) {}

  // By a sample of the panels.
  int64_t fastestRunSteps() const {
    // In vector instructions, for one vector of one row.
    constexpr double kCostOfLoneStep = 3;
    constexpr double kCostOfStep = 2;
    constexpr double kCostOfRun = 1.2;
    constexpr double kCostOfOutlier = 5;
    constexpr int64_t kSampledSteps = 1024;
    const int64_t steps = layout_.segments() * layout_.segmentSteps();
    const int64_t sampled = std::min(ceilDivide(kSampledSteps, steps), layout_.panels());
    const int64_t vectors = sampled * steps * layout_.microkernel().panelWidth / isa_.lanes;
    int64_t best = 1;
    double leastCost = kCostOfLoneStep;
    for (int64_t length = 2; length <= std::min(kLongestRun, layout_.segmentSteps()); length *= 2) {
      int64_t outliers = 0;
      for (int64_t i = 0; i < sampled; ++i) {
        forEachOverflow(i * layout_.panels() / sampled, length,
                        [&](const Run&, int64_t, int) { ++outliers; });
      }
      const double cost =
          kCostOfStep + kCostOfRun / static_cast<double>(length) +
          kCostOfOutlier * static_cast<double>(outliers) / static_cast<double>(vectors);
      if (cost >= leastCost) break;
      best = length;
      leastCost = cost;
    }
    return best;
  }

  // Changes nothing, and returns false, if there is no room for them all.
  bool tryTakeOutliers(int64_t length) {
    count_ = 0;
    bool hasRoom = true;
    for (int64_t panel = 0; panel < layout_.panels(); ++panel) {
      forEachOverflow(panel, length, [&](const Run& run, int64_t pair, int sign) {
        while (hasRoom && totalOf(run, length, pair, sign) > kLargestRunSum) {
          hasRoom = count_ < std::ssize(parts_.outliers);
          if (hasRoom) takeLargest(run, length, pair, sign);
        }
      });
      parts_.firstOutlierOfPanel[panel + 1] = static_cast<int32_t>(count_);
    }
    if (!hasRoom) putOutliersBack();
    return hasRoom;
  }

 private:
  int8_t* lineAt(int64_t panel, int64_t segment, int64_t step) const {
    return reinterpret_cast<int8_t*>(parts_.panels) + panel * layout_.panelBytes() +
           segment * layout_.segmentBytes() + step * layout_.lineBytes();
  }

  int totalOf(const Run& run, int64_t length, int64_t pair, int sign) const {
    int total = 0;
    for (int64_t step = 0; step < length; ++step) {
      const int8_t* weights = run.lines + step * layout_.lineBytes() + pair;
      total += std::max(sign * weights[0], 0) + std::max(sign * weights[1], 0);
    }
    return total;
  }

  // Calls `visit(run, pair, sign)`. The steps that end a segment are runs of one, which always fit.
  void forEachOverflow(int64_t panel, int64_t length, const auto& visit) const {
    for (int64_t segment = 0; segment < layout_.segments(); ++segment) {
      for (int64_t step = 0; length > 1 && step + length <= layout_.segmentSteps();
           step += length) {
        const Run run = {lineAt(panel, segment, step), segment, step};
        if (isa_.integers.runFits(reinterpret_cast<const std::byte*>(run.lines), length)) continue;
        for (int64_t pair = 0; pair < layout_.lineBytes(); pair += 2) {
          for (const int sign : {1, -1}) {
            if (totalOf(run, length, pair, sign) > kLargestRunSum) visit(run, pair, sign);
          }
        }
      }
    }
  }

  void takeLargest(const Run& run, int64_t length, int64_t pair, int sign) {
    const int64_t lineBytes = layout_.lineBytes();
    int64_t largest = pair;
    for (int64_t step = 0; step < length; ++step) {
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
  int64_t length = layout.depth() > 0 ? arranger.fastestRunSteps() : 1;
  while (!arranger.tryTakeOutliers(length)) length /= 2;
  *parts.runSteps = static_cast<int32_t>(length);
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
