#include "mir/support/memory.h"

#include <atomic>
#include <latch>
#include <thread>

#include "mir/decoder.h"
#include "mir/interpreter.h"
#include "mir/session.h"
#include "mir/support/idle_memory.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

#ifdef __SANITIZE_ADDRESS__
constexpr bool kHasArenas = false;
#else
constexpr bool kHasArenas = true;
#endif

// A run on n elements needs an arena of n KiB.
constexpr std::string_view kWide = R"(
    input %x: f32[n, 1]
    %wide = FullyConnected %x, random f32[1, 256]
    %y = FullyConnected %wide, random f32[256, 1])";

Session sessionOf(std::string_view text) {
  return Session(ModelSource::ofBytes(toText(graphOf(text))), {.threads = 1}, {.optimize = false});
}

std::vector<Tensor> rows(int64_t count) { return {randomTensor(ElementType::F32, {count, 1}, 1)}; }

TEST(IdleMemory, AnArenaShrinksSomeRunsAfterASpike) {
  if (!kHasArenas) GTEST_SKIP() << "each buffer is apart under AddressSanitizer";
  const Session session = sessionOf(kWide);
  const std::vector<Tensor> expected = session.run(rows(1));
  const size_t before = allocatedBytes();
  session.run(rows(16'384));
  session.run(rows(1));
  EXPECT_GT(allocatedBytes(), before + 8 * kMiB);
  for (int run = 0; run < 20; ++run) EXPECT_EQ(session.run(rows(1)), expected);
  EXPECT_LT(allocatedBytes(), before + kMiB);
}

TEST(IdleMemory, ASizeThatKeepsComingKeepsItsArena) {
  if (!kHasArenas) GTEST_SKIP() << "each buffer is apart under AddressSanitizer";
  const Session session = sessionOf(kWide);
  const size_t before = allocatedBytes();
  for (int run = 0; run < 40; ++run) {
    session.run(rows(run % 10 == 0 ? 8192 : 1));
    ASSERT_GT(allocatedBytes(), before + 7 * kMiB);
  }
}

TEST(IdleMemory, LargeOutputsGoAfterASpike) {
  const Session session = sessionOf("input %x: f32[n, 1]\n%y = Neg %x");
  const size_t before = allocatedBytes();
  {
    const std::vector<Tensor> large = {Tensor(ElementType::F32, {4 << 20, 1})};
    const std::array held = {session.run(large), session.run(large)};
  }
  for (int run = 0; run < 20; ++run) session.run(rows(1));
  EXPECT_LT(allocatedBytes(), before + kMiB);
}

TEST(IdleMemory, ResultsOfSizesFromDataGoWithTheRun) {
  const Session session = sessionOf(R"(
      input %x: bool[n]
      %where = NonZero %x {defines = [count]}
      %y = Reduce %where {kind = max, axes = [0]})");
  Tensor x(ElementType::Bool, {1 << 18});
  std::fill_n(x.data(), x.byteSize(), std::byte{1});
  const size_t before = allocatedBytes();
  EXPECT_EQ(session.run({&x, 1})[0].at(0).integer(), x.size() - 1);
  EXPECT_LT(allocatedBytes(), before + kMiB);
}

TEST(IdleMemory, TheArenasOfABurstOfCallersGo) {
  constexpr int kCallers = 4;
  const Session session = sessionOf(kWide);
  const size_t before = allocatedBytes();
  std::latch allInside(kCallers);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < kCallers; ++caller) {
    const auto meetOnce = [&, hasMet = false]() mutable {
      if (!std::exchange(hasMet, true)) allInside.arrive_and_wait();
      return false;
    };
    callers.emplace_back([&, meetOnce] { session.run(rows(2048), {.shouldStop = meetOnce}); });
  }
  callers.clear();
  EXPECT_GE(allocatedBytes(), before + kCallers * 2 * kMiB);
  for (int run = 0; run < 100; ++run) session.run(rows(1));
  EXPECT_LT(allocatedBytes(), before + 3 * kMiB);
}

TEST(IdleMemory, ADecodersCachesShrinkAfterALongSequence) {
  Graph graph = graphOf(R"(
      input %x: f32[new, 1]
      input %past: f32[old, 1]
      %present = Concat %past, %x {axis = 0}
      %sum = Reduce %present {kind = sum, axes = [0]}
      output "sum" = %sum
      output "present" = %present)");
  const std::array ties = {Tie{"present", "past"}};
  Decoder decoder(Program(std::move(graph), createBackend({}), evaluateOp, ties));
  const size_t before = allocatedBytes();
  for (const int64_t length : {1 << 20, 100, 100}) {
    decoder.rewind(0);
    decoder.run(rows(length));
    EXPECT_EQ(decoder.cache(0), rows(length)[0]);
  }
  EXPECT_LT(allocatedBytes(), before + kMiB);
}

TEST(IdleMemory, IsNeverTakenFromARun) {
  const Session session = sessionOf(kWide);
  const std::vector<Tensor> expected = session.run(rows(64));
  const std::jthread taker([](const std::stop_token& token) {
    while (!token.stop_requested()) IdleMemory::releaseAll();
  });
  for (int run = 0; run < 500; ++run) ASSERT_EQ(session.run(rows(64)), expected);
}

}  // namespace
}  // namespace mir::test
