#include "mir/dims/symbols.h"

#include "support/graphs.h"

namespace mir::test {
namespace {

TEST(Symbols, ANameHasOneIdWhereverItComesFrom) {
  const std::string name = "batch";
  EXPECT_EQ(symbolOf(Dim::symbol(name)), internSymbol("batch"));
  EXPECT_NE(internSymbol("batch"), internSymbol("batches"));
  EXPECT_EQ(symbolOf(Dim::symbol(name) + 1), nullptr);

  Bindings bindings;
  bindings.set(name, 3);
  bindSymbol(bindings, internSymbol("batch"), 4);
  EXPECT_THAT(std::vector(bindings.begin(), bindings.end()),
              testing::ElementsAre(std::pair(name, 4)));
}

TEST(Symbols, TheOrderOfInterningDoesNotShow) {
  const Dim late = Dim::symbol("order_z");
  const Dim early = Dim::symbol("order_a");
  EXPECT_EQ((late + early).toString(), "order_a + order_z");
}

TEST(Symbols, BindingsDifferByNameAndByValue) {
  EXPECT_EQ(sizes({{"m", 1}, {"n", 2}}), sizes({{"m", 1}, {"n", 2}}));
  EXPECT_NE(sizes({{"m", 1}}), sizes({{"n", 1}}));
  EXPECT_NE(sizes({{"m", 1}}), sizes({{"m", 2}}));
}

TEST(Symbols, AThousandKeepTheirValuesAndTheirOrder) {
  const auto nameOf = [](int64_t i) { return "s" + std::to_string(i); };
  Bindings bindings;
  for (int64_t i = 0; i < 1000; ++i) {
    ASSERT_EQ(findSymbol(bindings, internSymbol(nameOf(i))), std::nullopt);
    bindings.set(nameOf(i), i);
    ASSERT_EQ(findSymbol(bindings, internSymbol(nameOf(i / 2))), i / 2);
  }
  Bindings copy = bindings;
  EXPECT_EQ(copy, bindings);
  copy.set("s500", -1);
  EXPECT_NE(copy, bindings);
  EXPECT_EQ(copy.begin()[500], std::pair(nameOf(500), int64_t{-1}));
  EXPECT_EQ(copy.end() - copy.begin(), 1000);
}

}  // namespace
}  // namespace mir::test
