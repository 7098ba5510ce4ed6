#include "mir/session.h"

#include <malloc.h>

#include <thread>

#include "mir/interpreter.h"
#include "mir/support/memory.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

Graph layer() {
  return graphOf(R"(
      input %x: f32[rows, columns, 16]
      %w = Constant {value = random f32[16, 16]}
      %q = FullyConnected %x, %w
      %a = Attention %q, %x, %x
      %n = Norm %a {epsilon = 0.001, centered = true}
      %y = Gelu %n)");
}

Session sessionOf(const Graph& graph, int threads) {
  return Session(ModelSource::ofBytes(toText(graph)), {.threads = threads});
}

size_t bytesInUse() { return mallinfo2().uordblks + mallinfo2().hblkhd + allocatedBytes(); }

TEST(Session, ExplainsItsPasses) {
  std::vector<std::string> fired;
  const auto note = [&](const Remark& remark) { fired.push_back(remark.rule); };
  const Graph graph = graphOf(R"(
      input %x: f32[n]
      %e = Exp %x
      %y = Neg %e)");
  const Session session(ModelSource::ofBytes(toText(graph)), BackendOptions(), {.explain = note});
  EXPECT_EQ(fired, std::vector<std::string>{"fuse-elementwise"});
}

TEST(Session, UsesTheCallersBackendWhateverItsName) {
  struct Refusing : Backend {
    std::string_view name() const override { return "interpreter"; }
    std::unique_ptr<Kernel> compile(const Step& /*step*/, const Plan& /*plan*/) const override {
      throw Error("asked");
    }
  };
  EXPECT_THROW(Session(ModelSource::ofBytes(toText(layer())), std::make_shared<Refusing>(), {}),
               Error);
}

TEST(Session, MemoryStaysFlatOverChangingShapes) {
  const Session session = sessionOf(graphOf(R"(
      input %x: f32[a, b, c, d, 2]
      %w = Constant {value = random f32[2, 2]}
      %q = FullyConnected %x, %w
      %y = Softmax %q {axis = 4})"),
                                    1);
  const Tensor pool = randomTensor(ElementType::F32, {4096}, 1);
  // Three shapes in four are new, so that a cache of them would show, and empty, to be quick.
  const auto runFrom = [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const Extents shape = i % 4 == 0 ? Extents{1 + i % 3, 1 + i % 5, 1 + i % 7, 1 + i % 11, 2}
                                       : Extents{0, 1 + i % 317, 1 + i / 317, 1, 2};
      const Tensor x = Tensor::borrow(ElementType::F32, shape, pool.data());
      ASSERT_EQ(session.run({&x, 1})[0].shape(), shape);
    }
  };
  runFrom(0, 5'000);
  const size_t settled = bytesInUse();
  runFrom(5'000, 105'000);
  EXPECT_LE(bytesInUse(), settled + 65'536);
}

TEST(Session, EightThreadsShareOneProgram) {
  const Graph graph = layer();
  for (const int workers : {1, 2}) {
    const Session session = sessionOf(graph, workers);
    std::vector<std::jthread> callers;
    for (int64_t caller = 0; caller < 8; ++caller) {
      callers.emplace_back([&, caller] {
        for (int64_t round = 0; round < 20; ++round) {
          const Bindings shape = sizes({{"rows", 1 + caller % 3}, {"columns", 1 + round * caller}});
          const std::vector<Tensor> inputs = randomInputs(graph, shape);
          expectAgreement(session.run(inputs), interpret(graph, inputs), {1e-4, 1e-4});
          if (round % 7 == caller) session.releaseMemory();
        }
      });
    }
  }
}

}  // namespace
}  // namespace mir::test
