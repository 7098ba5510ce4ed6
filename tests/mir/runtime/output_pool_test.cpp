#include "mir/cpu_backend.h"
#include "mir/interpreter.h"
#include "mir/program.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

TEST(OutputMemory, IsReusedOnlyOnceTheCallerHasDroppedIt) {
  std::vector<Tensor> kept;
  {
    Context context(
        Program(graphOf("input %x: f32[n]\n%y = Neg %x"), createCpuBackend(), evaluateOp));
    const auto negate = [&](double x) { return context.run(std::vector{reals({2}, {x, x})})[0]; };
    for (int i = 0; i < 5; ++i) kept.push_back(negate(i).reshaped({1, 2}));
    const std::byte* dropped = kept.back().data();
    kept.pop_back();
    EXPECT_EQ(negate(9).data(), dropped);
  }
  for (int i = 0; i < 4; ++i) EXPECT_THAT(kept[i].toReals(), testing::Each(-i));
}

}  // namespace
}  // namespace mir::test
