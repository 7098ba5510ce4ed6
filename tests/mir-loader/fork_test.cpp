#include "mir/support/fork.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "mir/session.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

constexpr int kThreads = 3;

class Fork : public ::testing::Test {
#ifdef __SANITIZE_ADDRESS__
  void SetUp() override {
    GTEST_SKIP() << "a child may inherit a held lock of AddressSanitizer's own allocator";
  }
#endif
};

// A thread's id is the address of its stack, and a child reuses the stacks of its parent's threads.
// ThreadSanitizer believes that those still run, so under it a child asks for larger stacks.
void avoidParentsThreadIds() {
#ifdef __SANITIZE_THREAD__
  pthread_attr_t attributes;
  pthread_getattr_default_np(&attributes);
  size_t size = 0;
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_setstacksize(&attributes, 2 * size);
  pthread_setattr_default_np(&attributes);
#endif
}

// The exit status of a child that does `work`, which says whether all is well.
int statusOfChild(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    constexpr int kSecondsToCallItHung = 120;
    alarm(kSecondsToCallItHung);
    avoidParentsThreadIds();
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

ptrdiff_t threadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// Large enough to be shared among the threads. float64 goes to OpenBLAS.
struct Product {
  explicit Product(const std::string& type)
      : graph(graphOf("input %x: " + type + "[n, n]\n%y = FullyConnected %x, %x")),
        model(ModelSource::ofBytes(toText(graph))),
        inputs(randomInputs(graph, sizes({{"n", 128}}))),
        expected(open().run(inputs)) {}

  Session open() const { return Session(model, {.threads = kThreads}); }
  bool isRightOn(const Session& session) const { return session.run(inputs) == expected; }

  Graph graph;
  ModelSource model;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

TEST_F(Fork, AChildAndItsChildGetAllTheirThreads) {
  const Product product("f32");
  const Session session = product.open();
  ASSERT_TRUE(product.isRightOn(session));
  const auto startsThreads = [&] {
    const ptrdiff_t before = threadCount();
    return product.isRightOn(session) && threadCount() - before >= kThreads - 1;
  };
  EXPECT_EQ(statusOfChild([&] { return startsThreads() && statusOfChild(startsThreads) == 0; }), 0);
  EXPECT_TRUE(product.isRightOn(session));
}

TEST_F(Fork, AChildDropsASessionWhileItHasThreadsOfItsOwn) {
  const Product product("f32");
  std::optional<Session> inherited = product.open();
  ASSERT_TRUE(product.isRightOn(*inherited));
  const auto work = [&] {
    const Session own = product.open();
    const bool wasRight = product.isRightOn(own);
    inherited.reset();
    return wasRight && product.isRightOn(own);
  };
  EXPECT_EQ(statusOfChild(work), 0);
}

TEST_F(Fork, AChildWorksWhateverOtherThreadsWereDoing) {
  for (const std::string type : {"f32", "f64"}) {
    const Product product(type);
    const Session session = product.open();
    const auto keepDoing = [](auto work) {
      return std::jthread([work](const std::stop_token& token) {
        while (!token.stop_requested()) work();
      });
    };
    const std::jthread running = keepDoing([&] { EXPECT_TRUE(product.isRightOn(session)); });
    const std::jthread loading = keepDoing([&] { product.open(); });
    const std::jthread releasing = keepDoing([&] { session.releaseMemory(); });
    const auto work = [&] {
      return product.isRightOn(session) && product.isRightOn(product.open());
    };
    for (int round = 0; round < 10; ++round) ASSERT_EQ(statusOfChild(work), 0);
  }
}

TEST_F(Fork, WaitsForAMutexThatIsHeld) {
  ForkSafeMutex mutex;
  std::atomic<bool> isHeld = false;
  bool isFinished = false;
  const std::jthread holder([&](const std::stop_token& token) {
    std::unique_lock lock(mutex);
    isHeld = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    isFinished = true;
    lock.unlock();
    // To ThreadSanitizer in the child, a thread that had ended unjoined would be a leak.
    while (!token.stop_requested()) std::this_thread::yield();
  });
  while (!isHeld) std::this_thread::yield();
  const auto work = [&] {
    const std::scoped_lock lock(mutex);
    return isFinished;
  };
  EXPECT_EQ(statusOfChild(work), 0);
}

}  // namespace
}  // namespace mir::test
