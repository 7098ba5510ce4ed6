#include <algorithm>
#include <cmath>

#include "selection/selection.h"

namespace mir::cpu {
namespace {

Box boxOf(const float* corners) {
  Box box = {.area = std::abs((corners[2] - corners[0]) * (corners[3] - corners[1]))};
  for (const int axis : {0, 1})
    std::tie(box.low[axis], box.high[axis]) = std::minmax(corners[axis], corners[axis + 2]);
  return box;
}

class KeptBoxes {
 public:
  void add(const Box& box) {
    for (const int axis : {0, 1}) {
      low_[axis].push_back(box.low[axis]);
      high_[axis].push_back(box.high[axis]);
    }
    area_.push_back(box.area);
  }

  BoxColumns columns() const {
    return {.low = {low_[0].data(), low_[1].data()},
            .high = {high_[0].data(), high_[1].data()},
            .area = area_.data(),
            .count = std::ssize(area_)};
  }

 private:
  std::array<std::vector<float>, 2> low_;
  std::array<std::vector<float>, 2> high_;
  std::vector<float> area_;
};

struct Limits {
  int64_t most;
  float overlap;
  float score;
};

class SuppressionKernel : public DynamicKernel {
 public:
  explicit SuppressionKernel(const Machine& machine) : machine_(machine) {}

  std::vector<Tensor> run(std::span<const Tensor> operands) const override {
    const Extents& shape = operands[1].shape();
    const int64_t classes = shape[1];
    const int64_t count = shape[2];
    const Limits limits = {.most = operands[2].at(0).integer(),
                           .overlap = operands[3].elements<float>()[0],
                           .score = operands[4].elements<float>()[0]};
    std::vector<std::vector<int64_t>> chosen(count > 0 ? shape[0] * classes : 0);
    const auto chooseInLines = [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t line = first; line < last; ++line) {
        const float* corners = operands[0].elements<float>().data() + line / classes * count * 4;
        chosen[line] =
            choose(corners, operands[1].elements<float>().subspan(line * count, count), limits);
      }
    };
    constexpr double kWorkPerBox = 32;
    machine_.forRanges(std::ssize(chosen), kWorkPerBox * static_cast<double>(count), chooseInLines);

    std::vector<int64_t> triples;
    for (int64_t line = 0; line < std::ssize(chosen); ++line) {
      for (const int64_t box : chosen[line])
        triples.insert(triples.end(), {line / classes, line % classes, box});
    }
    return {Tensor::ofIntegers(ElementType::I64, {std::ssize(triples) / 3, 3}, triples)};
  }

 private:
  std::vector<int64_t> choose(const float* corners, std::span<const float> scores,
                              const Limits& limits) const {
    // With the box negated, the earlier of two equal scores is the greater.
    std::vector<std::pair<float, int64_t>> candidates;
    for (int64_t box = 0; box < std::ssize(scores); ++box) {
      if (scores[box] > limits.score) candidates.emplace_back(scores[box], -box);
    }
    // A heap sorts only as many as are looked at.
    std::make_heap(candidates.begin(), candidates.end());
    KeptBoxes kept;
    std::vector<int64_t> chosen;
    while (!candidates.empty() && std::ssize(chosen) < limits.most) {
      std::pop_heap(candidates.begin(), candidates.end());
      const int64_t number = -candidates.back().second;
      candidates.pop_back();
      const Box box = boxOf(corners + 4 * number);
      if (machine_.isa.overlapsAny(box, kept.columns(), limits.overlap)) continue;
      kept.add(box);
      chosen.push_back(number);
    }
    return chosen;
  }

  const Machine& machine_;
};

}  // namespace

std::unique_ptr<DynamicKernel> makeNonMaxSuppression(const Machine& machine) {
  return std::make_unique<SuppressionKernel>(machine);
}

}  // namespace mir::cpu
