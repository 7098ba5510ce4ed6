#include "mir/ir/sequences.h"

#include <random>

#include "support/graphs.h"

namespace mir::test {
namespace {

Tensor emptySequence() { return Tensor::holding(Container::Sequence, ElementType::I64, {}); }

std::vector<int64_t> numbersIn(const Tensor& sequence) {
  std::vector<int64_t> numbers;
  for (const Tensor& item : sequence.items()) numbers.push_back(item.at(0).integer());
  return numbers;
}

TEST(Sequences, NoChangeShowsInAnEarlierVersion) {
  struct Version {
    Tensor sequence;
    std::vector<int64_t> numbers;
  };
  std::vector<Version> versions = {{emptySequence(), {}}};
  std::mt19937 random(1);
  for (int64_t number = 0; number < 2000; ++number) {
    const size_t age = random() % std::min<size_t>(versions.size(), 3);
    auto [sequence, numbers] = versions[versions.size() - 1 - age];
    const bool inserts = numbers.empty() || random() % 3 > 0;
    const size_t last = inserts ? numbers.size() : numbers.size() - 1;
    const size_t position = std::array<size_t, 4>{0, last / 2, last, last}[random() % 4];
    if (inserts) {
      sequence = withItemInserted(sequence, position, integers({}, {number}));
      numbers.insert(numbers.begin() + position, number);
    } else {
      sequence = withItemErased(sequence, position);
      numbers.erase(numbers.begin() + position);
    }
    versions.push_back({sequence, numbers});
  }
  for (const auto& [sequence, numbers] : versions) ASSERT_EQ(numbersIn(sequence), numbers);
}

TEST(Sequences, GrowingAtEitherEndCopiesEachItemAFewTimes) {
  constexpr size_t kCount = 5000;
  const Tensor item = integers({}, {1});
  for (const bool atFront : {false, true}) {
    Tensor sequence = withItemInserted(emptySequence(), 0, item);
    size_t copied = 0;
    for (size_t size = 1; size < kCount; ++size) {
      const Tensor longer = withItemInserted(sequence, atFront ? 0 : size, item);
      if (&longer.items()[atFront ? 1 : 0] != sequence.items().data()) copied += size;
      sequence = longer;
    }
    EXPECT_LT(copied, 4 * kCount);
  }
}

TEST(Sequences, AnItemMustHaveTheElementType) {
  EXPECT_THAT([] { withItemInserted(emptySequence(), 0, reals({}, {1})); },
              refusesWith("sequence<i64> can't hold f32"));
}

}  // namespace
}  // namespace mir::test
