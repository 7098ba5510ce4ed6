#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "mir/decoder.h"
#include "mir/interpreter.h"
#include "mir/session.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

// Adds 1 to x on each trip.
constexpr std::string_view kLoop = R"(
    input %trips: i64
    input %x: f32[2]
    body ^0
      input %trip: i64
      input %before: f32[2]
      %going = Constant {value = bool(1)}
      %after = Add %before, 1
      output "0" = %going
      output "1" = %after
    end
    %always = Constant {value = bool(1)}
    %y = Loop %trips, %always, %x {body = ^0, states = 1, results = [f32[2]]}
    output "y" = %y)";

constexpr std::string_view kScan = R"(
    input %rows: f32[n, 2]
    body ^0
      input %before: f32[2]
      input %row: f32[2]
      %after = Add %before, %row
      output "0" = %after
    end
    %y = Scan f32[2](0, 0), %rows {body = ^0, states = 1}
    output "y" = %y)";

std::vector<Tensor> loopInputs(int64_t trips) {
  return {integers({}, {trips}), reals({2}, {0, 10})};
}

// Says yes when it is asked for the `count`-th time.
RunOptions stoppingAt(int count) {
  return {.shouldStop = [count]() mutable { return --count == 0; }};
}

class Stopping : public testing::TestWithParam<std::string> {
 protected:
  static Session sessionOf(std::string_view text) {
    return Session(ModelSource::ofBytes(toText(graphOf(text))), {.name = GetParam(), .threads = 2});
  }
};

TEST_P(Stopping, AnotherThreadEndsAnEndlessLoop) {
  const Session session = sessionOf(kLoop);
  std::atomic<int> checks = 0;
  std::atomic<bool> stops = false;
  const auto shouldStop = [&] {
    ++checks;
    return stops.load();
  };
  const std::jthread stopper([&] {
    while (checks < 100) std::this_thread::yield();
    stops = true;
  });
  EXPECT_THROW(session.run(loopInputs(INT64_MAX), {.shouldStop = shouldStop}), Stopped);
  EXPECT_EQ(session.run(loopInputs(3))[0], reals({2}, {3, 13}));
}

TEST_P(Stopping, TheSessionWorksAfterAStopAtAnyPoint) {
  const Session session = sessionOf(kLoop);
  int count = 1;
  for (;; ++count) {
    try {
      EXPECT_EQ(session.run(loopInputs(5), stoppingAt(count))[0], reals({2}, {5, 15}));
      break;
    } catch (const Stopped&) {
      EXPECT_EQ(session.run(loopInputs(2))[0], reals({2}, {2, 12}));
    }
  }
  EXPECT_GT(count, 5);
}

TEST_P(Stopping, AScanStopsBetweenTrips) {
  const Session session = sessionOf(kScan);
  const std::vector<Tensor> inputs = {Tensor(ElementType::F32, {100, 2})};
  std::vector<Tensor> outputs = {Tensor(ElementType::F32, {2})};
  EXPECT_THROW(session.run(inputs, outputs, stoppingAt(100)), Stopped);
  session.run(std::vector{reals({2, 2}, {1, 2, 3, 4})}, outputs);
  EXPECT_EQ(outputs[0], reals({2}, {4, 6}));
}

TEST_P(Stopping, AGraphWithoutLoopsStopsBetweenSteps) {
  std::string text = "input %v0: f32[2, 2]\n";
  for (int i = 0; i < 20; ++i)
    text += fmt::format("%v{} = Softmax %v{} {{axis = {}}}\n", i + 1, i, i % 2);
  const Session session = sessionOf(text + "%y = Neg %v20");
  const std::vector<Tensor> inputs = {Tensor(ElementType::F32, {2, 2})};
  EXPECT_THROW(session.run(inputs, stoppingAt(20)), Stopped);
  EXPECT_THAT(session.run(inputs)[0].toReals(), testing::Each(-0.5));
}

INSTANTIATE_TEST_SUITE_P(OnEachBackend, Stopping, testing::Values("cpu", "interpreter"));

TEST(StoppedDecoder, KeepsItsCaches) {
  Graph graph = graphOf(R"(
      input %x: f32[new]
      input %past: f32[old]
      %present = Concat %past, %x {axis = 0}
      %sum = Reduce %present {kind = sum, axes = [0]}
      output "sum" = %sum
      output "present" = %present)");
  const std::array ties = {Tie{"present", "past"}};
  Decoder decoder(Program(std::move(graph), createBackend({}), evaluateOp, ties));
  decoder.run(std::vector{reals({2}, {1, 2})});
  // By then it has appended to the cache.
  EXPECT_THROW(decoder.run(std::vector{reals({1}, {100})}, stoppingAt(3).shouldStop), Stopped);
  EXPECT_EQ(decoder.cache(0), reals({2}, {1, 2}));
  EXPECT_EQ(decoder.run(std::vector{reals({1}, {4})})[0], reals({1}, {7}));
}

}  // namespace
}  // namespace mir::test
