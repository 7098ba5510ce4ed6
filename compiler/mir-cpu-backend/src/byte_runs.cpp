#include "byte_runs.h"

#include <span>

namespace mir::cpu {
namespace {

// 255 * 128 is the last multiple of 255 in an int16.
constexpr int kLargestSum = 128;
constexpr int64_t kLongestRun = 16;
// In vector instructions, for one vector of one row.
constexpr double kCostOfWord = 2;
constexpr double kCostOfRun = 1.5;
constexpr double kCostOfOutlier = 3.5;
constexpr double kCostOfWordAsPairs = 4;

// The weights of each 16-bit sum are two neighbouring bytes in every row of a panel.
struct Panel {
  int8_t* bytes;
  int64_t words;
  int64_t rowBytes;
};

// The positive and the negative weights of each sum, totalled over each run.
class RunTotals {
 public:
  // For runs of one word.
  explicit RunTotals(const Panel& panel)
      : perRun_(panel.rowBytes), totals_(panel.words * panel.rowBytes) {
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
    int64_t count = 0;
    for (const int total : totals_) count += std::max(total - kLargestSum + 31, 0) / 32;
    return count;
  }

  // Takes out the largest weights of each total that is too large.
  std::vector<Outlier> takeOutliers(const Panel& panel, int64_t runWords) const {
    std::vector<Outlier> outliers;
    for (int64_t index = 0; index < std::ssize(totals_); ++index) {
      for (int total = totals_[index]; total > kLargestSum;) {
        const int sign = index % 2 == 0 ? 1 : -1;
        const int64_t firstWord = index / perRun_ * runWords;
        int8_t* const first = panel.bytes + firstWord * perRun_ + index % perRun_ / 2 * 2;
        int8_t* largest = first;
        for (int64_t i = 0; i < 2 * std::min(runWords, panel.words - firstWord); ++i) {
          int8_t* weight = first + i / 2 * perRun_ + i % 2;
          if (sign * *weight > sign * *largest) largest = weight;
        }
        const int64_t place = largest - panel.bytes;
        outliers.push_back({static_cast<int32_t>(place / perRun_ * 4 + place % 4),
                            static_cast<int16_t>(place % perRun_ / 4), *largest});
        total -= sign * std::exchange(*largest, 0);
      }
    }
    return outliers;
  }

 private:
  int64_t perRun_;
  std::vector<int16_t> totals_;
};

}  // namespace

std::optional<ByteRuns> ByteRuns::arrange(const Simd& simd, const Plane& b, int64_t depth,
                                          int64_t columns) {
  if (depth > INT32_MAX) return std::nullopt;
  const Packer packer(simd, Words::ByteRuns, ElementType::U8, ElementType::I8);
  const std::shared_ptr<std::byte> bytes = allocateBytes(4 * packer.packedSize(depth, columns));
  auto* packed = reinterpret_cast<float*>(bytes.get());
  packer.packRight(packed, b, depth, columns);

  ByteRuns result;
  result.packed_ = {bytes, packed};
  const int64_t words = packer.wordsIn(depth);
  const int64_t panelVectors = simd.panelWidth / simd.lanes;
  const auto vectors = static_cast<double>(words * panelVectors);
  double saving = 0;
  for (int64_t column = 0; column < columns; column += simd.panelWidth) {
    const Panel panel = {reinterpret_cast<int8_t*>(packed + column * words), words,
                         4 * simd.panelWidth};
    const auto costOf = [&](const RunTotals& totals, int64_t runWords) {
      return vectors * (kCostOfWord + kCostOfRun / static_cast<double>(runWords)) +
             kCostOfOutlier * static_cast<double>(totals.outliers());
    };
    RunTotals best(panel);
    best.doubleRuns();
    int64_t runWords = 2;
    double cost = costOf(best, runWords);
    for (RunTotals longer = best; runWords < kLongestRun; runWords *= 2, best = longer) {
      longer.doubleRuns();
      const double longerCost = costOf(longer, 2 * runWords);
      if (longerCost >= cost) break;
      cost = longerCost;
    }
    saving += vectors * kCostOfWordAsPairs - cost;
    const auto& outliers = result.outliers_.emplace_back(best.takeOutliers(panel, runWords));
    result.runs_.push_back({runWords, outliers.data(), std::ssize(outliers)});
  }
  return saving > 0 ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace mir::cpu
