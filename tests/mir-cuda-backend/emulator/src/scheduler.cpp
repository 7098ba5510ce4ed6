// Runs a block's threads as fibers. Each warp runs as far ahead as it may, and odd blocks take
// their warps and lanes in reverse, so that a missing barrier changes the answer.

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <memory>
#include <span>

#include "emulator.h"

namespace emulator {
namespace {

namespace context = boost::context;

constexpr size_t kWarpSize = 32;
constexpr size_t kMostThreads = 1024;

// Lends a fiber its thread's stack.
struct Stack {
  // Not a power of two, or the tops of all stacks would share a few lines of the cache.
  static constexpr size_t kBytes = (size_t{64} << 10) + 1280;
  char* memory;

  context::stack_context allocate() const { return {kBytes, memory + kBytes}; }
  void deallocate(context::stack_context& /*stack*/) const {}
};

struct Thread {
  enum class State : uint8_t { Ready, AtBarrier, AtShuffle, Done };

  State state = State::Done;
  Dim3 index = {};
  context::fiber fiber;
  context::fiber scheduler;
  int line = 0;
  unsigned mask = 0;
  int lanes = 0;
  unsigned long long sent = 0;
  unsigned long long received = 0;

  void waitAt(State where) {
    state = where;
    scheduler = std::move(scheduler).resume();
  }
};
using enum Thread::State;

Thread* current = nullptr;

void barrier(int line) {
  current->line = line;
  current->waitAt(AtBarrier);
}

unsigned long long shuffleXor(unsigned mask, unsigned long long value, int lanes) {
  Thread& thread = *current;
  thread.mask = mask;
  thread.lanes = lanes;
  thread.sent = value;
  thread.waitAt(AtShuffle);
  return thread.received;
}

// Returns false if no lane was waiting for one.
bool completeShuffles(std::span<Thread> warp) {
  unsigned waiting = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane)
    waiting |= warp[lane].state == AtShuffle ? 1U << lane : 0;
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    Thread& thread = warp[lane];
    if (thread.state != AtShuffle) continue;
    const size_t partner = lane ^ thread.lanes;
    if ((thread.mask & ~waiting) != 0) fault("a shuffle names lanes that never reach it");
    if (partner >= kWarpSize || (thread.mask >> partner & 1) == 0)
      fault("a shuffle reads a lane outside its mask");
    thread.received = warp[partner].sent;
    thread.state = Ready;
  }
  return waiting != 0;
}

class Block {
 public:
  Block(Module& module, const void* arguments) : module_(module), arguments_(arguments) {
    static auto& all = *new std::array<Thread, kMostThreads>;
    const Dim3 size = module.blockSize;
    threads_ = std::span(all).first(size.x * size.y * size.z);
    for (unsigned i = 0; i < threads_.size(); ++i)
      threads_[i].index = {i % size.x, i / size.x % size.y, i / size.x / size.y};
  }

  void run(bool inReverse) {
    std::memset(module_.sharedBegin, 0xff, module_.sharedEnd - module_.sharedBegin);
    const size_t warps = (threads_.size() + kWarpSize - 1) / kWarpSize;
    do {
      for (Thread& thread : threads_) thread.state = Ready;
      for (size_t i = 0; i < warps; ++i) {
        const std::span<Thread> rest =
            threads_.subspan((inReverse ? warps - 1 - i : i) * kWarpSize);
        runWarp(rest.first(std::min(rest.size(), kWarpSize)), inReverse);
      }
      for (const Thread& thread : threads_) {
        if (thread.state != threads_[0].state ||
            (thread.state == AtBarrier && thread.line != threads_[0].line))
          fault("a divergent barrier: the threads of a block don't all reach the same one");
      }
    } while (threads_[0].state != Done);
  }

 private:
  void runWarp(std::span<Thread> warp, bool inReverse) {
    do {
      for (size_t i = 0; i < warp.size(); ++i) {
        Thread& thread = warp[inReverse ? warp.size() - 1 - i : i];
        if (thread.state == Ready) resume(thread);
      }
    } while (completeShuffles(warp));
  }

  void resume(Thread& thread) {
    static char* const stacks = new char[kMostThreads * Stack::kBytes];
    if (!thread.fiber) {
      thread.fiber = {std::allocator_arg,
                      Stack{stacks + (&thread - threads_.data()) * Stack::kBytes},
                      [this, &thread](context::fiber&& scheduler) {
                        thread.scheduler = std::move(scheduler);
                        module_.run(arguments_);
                        thread.state = Done;
                        return std::move(thread.scheduler);
                      }};
    }
    current = &thread;
    module_.thread = thread.index;
    thread.fiber = std::move(thread.fiber).resume();
  }

  Module& module_;
  const void* arguments_;
  std::span<Thread> threads_;
};

}  // namespace

void runGrid(Module& module, Dim3 grid, Dim3 block, const void* arguments) {
  module.gridSize = grid;
  module.blockSize = block;
  module.barrier = barrier;
  module.shuffleXor = shuffleXor;
  Block threads(module, arguments);
  for (uint64_t i = 0; i < uint64_t{grid.x} * grid.y * grid.z; ++i) {
    module.block = {static_cast<unsigned>(i % grid.x), static_cast<unsigned>(i / grid.x % grid.y),
                    static_cast<unsigned>(i / grid.x / grid.y)};
    threads.run(i % 2 == 1);
  }
}

}  // namespace emulator
