#include <filesystem>
#include <thread>

#include "kernels/queue.h"
#include "mir-cuda-backend/cuda_test.h"
#include "mir/runtime/stop_scope.h"

namespace mir::test {
namespace {

using enum ElementType;

constexpr std::string_view kNetwork = R"(input %x: f32[a, 8]
    %w = Constant {value = random f32[8, 8]}
    %p = FullyConnected %x, %w
    %s = Softmax %p {axis = 1}
    %y = FullyConnected %s, %w)";

void expectRun(Context& context, const Graph& graph, int64_t rows, uint32_t seed) {
  const std::vector<Tensor> inputs = {randomTensor(F32, {rows, 8}, seed)};
  expectAgreement(context.run(inputs), interpret(graph, inputs));
}

TEST(CudaRun, ThreadsChangeShapesAndReplayGraphsInOneArenaEach) {
  const Setting arena("MIR_CUDA_SEPARATE_BUFFERS", "0");
  const Program program = compiled(kNetwork);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      Context context(program);
      uint32_t seed = 0;
      for (const int64_t rows : {3, 3, 3, 40, 3, 40, 40, 0, 0, 3})
        expectRun(context, program.graph(), rows, seed++);
    });
  }
}

TEST(CudaRun, ARepeatOnDeviceMemoryIsOneGraphAndOneWait) {
  const Program program = compiled(kNetwork);
  const std::unique_ptr<Device> device = gpu()->createDevice();
  const std::vector<Tensor> host = {randomTensor(F32, {5, 8}, 0)};
  const std::shared_ptr<std::byte> memory = device->allocate(512);
  // Neither tensor is aligned beyond its elements.
  const std::vector<Tensor> inputs = {Tensor::borrowFromDevice(F32, {5, 8}, memory.get() + 4)};
  std::vector<Tensor> outputs = {Tensor::borrowFromDevice(F32, {5, 8}, memory.get() + 260)};
  device->upload(memory.get() + 4, host[0].data(), host[0].byteSize());
  device->finish();
  Context context(program);
  for (int i = 0; i < 2; ++i) context.run(inputs, outputs);

  const auto counts = [] {
    return std::vector{callsOf("cuGraphLaunch"),  callsOf("cuStreamSynchronize"),
                       callsOf("cuMemAlloc"),     callsOf("cuLaunchKernel"),
                       callsOf("cublasLtMatmul"), callsOf("cuMemcpyHtoDAsync")};
  };
  std::vector<int64_t> expected = counts();
  ++expected[0];
  ++expected[1];
  context.run(inputs, outputs);
  EXPECT_TRUE(!isEmulated() || counts() == expected);
  Tensor got(F32, {5, 8});
  device->download(got.data(), outputs[0].data(), got.byteSize());
  expectAgreement({got}, interpret(program.graph(), host));
}

TEST(CudaRun, OneGraphServesTensorsThatMoveAndOutputsStayOnTheDevice) {
  const Setting arena("MIR_CUDA_SEPARATE_BUFFERS", "0");
  const Program program = compiled("input %x: f32[3, 8]\n%y = Softmax %x {axis = 1}");
  const std::unique_ptr<Device> device = gpu()->createDevice();
  Context context(program);
  const int64_t captures = callsOf("cuStreamBeginCapture");
  const int64_t bytes = callsOf("bytes to the host");
  std::vector<Tensor> want = {randomTensor(F32, {3, 8}, 0)};
  std::vector<Tensor> chain = want;
  for (int i = 0; i < 5; ++i) {
    chain.push_back(context.runOnDevice(std::span(chain).last(1))[0]);
    want = interpret(program.graph(), want);
  }
  EXPECT_TRUE(!isEmulated() || callsOf("cuStreamBeginCapture") == captures + 1);
  EXPECT_EQ(callsOf("bytes to the host"), bytes);
  Tensor got(F32, {3, 8});
  device->download(got.data(), chain.back().data(), got.byteSize());
  expectAgreement({got}, want);
}

TEST(CudaRun, FollowsTheWorkOnTheCallersStreamOrTheDefaultOne) {
  const cuda::Gpu opened({});
  const cuda::Gpu::Scope scope(opened);
  const cuda::Owned<CUstream> own = cuda::createStream(CU_STREAM_NON_BLOCKING);
  for (CUstream given : {own.get(), CUstream()}) {
    const auto backend = createCudaBackend({.stream = given});
    const Program program = compiled(kNetwork, backend);
    const std::shared_ptr<std::byte> memory = backend->createDevice()->allocate(256);
    Context context(program);
    for (uint32_t seed = 0; seed < 3; ++seed) {
      const Tensor x = randomTensor(F32, {5, 8}, seed);
      ASSERT_EQ(
          cuda::driver().cuMemcpyHtoDAsync(cuda::addressOf(memory.get()), x.data(), x.byteSize(),
                                           given != nullptr ? given : CU_STREAM_LEGACY),
          CUDA_SUCCESS);
      expectAgreement(context.run(std::array{Tensor::borrowFromDevice(F32, {5, 8}, memory.get())}),
                      interpret(program.graph(), std::array{x}));
    }
  }
}

// Tensor cores can't read it, and the other way needs more scratch memory than was planned.
TEST(CudaRun, AnInputThatIsLessAlignedThanPlanned) {
  const Program program = compiled("input %x: f16[5, 8]\n%y = Attention %x, %x, %x");
  const std::unique_ptr<Device> device = gpu()->createDevice();
  const std::shared_ptr<std::byte> memory = device->allocate(256);
  const Tensor x = randomTensor(F16, {5, 8}, 0);
  device->upload(memory.get() + 2, x.data(), x.byteSize());
  device->finish();
  Context context(program);
  for (int run = 0; run < 3; ++run) {
    expectAgreement(
        context.run(std::array{Tensor::borrowFromDevice(F16, {5, 8}, memory.get() + 2)}),
        interpret(program.graph(), std::array{x}), kHalf);
  }
}

TEST(CudaRun, AnIndexOutOfRangeNamesItsNodeAndSpoilsNoLaterRun) {
  Context context(
      compiled("input %data: f32[4, 9]\ninput %i: i64[2]\n%y = Gather %data, %i from \"embed\""));
  const Tensor data = randomTensor(F32, {4, 9}, 0);
  for (const int64_t index : {int64_t{4}, int64_t{-5}, INT64_MIN}) {
    const std::vector<Tensor> bad = {data, integers({2}, {0, index})};
    EXPECT_THAT([&] { context.run(bad); },
                refusesWith(fmt::format("node 'embed': index {} is out of range", index)));
    EXPECT_EQ(context.run(std::array{data, integers({2}, {0, -4})})[0].at(9), data.at(0));
  }
}

TEST(CudaRun, RunningOutOfMemoryIsAnErrorThatPasses) {
  Context context(
      compiled("input %x: f32[a, 1]\n%t = Transpose %x {perm = [1, 0]}\n%p = Add %x, %t\n"
               "%y = Reduce %p {kind = sum, axes = [0, 1]}"));
  const std::vector<Tensor> huge = {Tensor(F32, {400000, 1})};
  EXPECT_THAT([&] { context.run(huge); }, refusesWith("the GPU is out of memory"));
  EXPECT_EQ(context.run(std::array{reals({2, 1}, {1, 2})})[0].toReals()[0], 12);
}

TEST(CudaRun, AStopWhileLaunchingCapturingOrReplayingSpoilsNoLaterRun) {
  const Program program = compiled(kNetwork);
  Context context(program);
  const std::vector<Tensor> inputs = {randomTensor(F32, {3, 8}, 0)};
  // A replay is asked about only once.
  for (int checksLeft : {3, 3, 1}) {
    {
      const StopCheck check = [&] { return --checksLeft == 0; };
      const StopScope stoppable(check);
      EXPECT_THROW(context.run(inputs), Stopped);
    }
    expectRun(context, program.graph(), 3, 1);
  }
}

TEST(CudaRun, AStepWithNoKernelRunsOnTheHost) {
  const Program program =
      compiled("input %x: f32[2, 3, 3]\n%s = Softmax %x {axis = 2}\n%y = Determinant %s");
  EXPECT_FALSE(program.isFallback(0));
  EXPECT_TRUE(program.isFallback(1));
  const std::vector<Tensor> inputs = randomInputs(program.graph());
  Context context(program);
  for (int i = 0; i < 2; ++i)
    expectAgreement(context.run(inputs), interpret(program.graph(), inputs));
}

TEST(CudaRun, KernelsAreCompiledOnceForAllSizesAndProcesses) {
  if (!isEmulated()) GTEST_SKIP();
  const std::string folder = testing::TempDir() + "mir-kernels-" + std::to_string(getpid());
  const Setting cache("MIR_CACHE_DIR", folder.c_str());
  const int64_t before = callsOf("nvrtcCompileProgram");
  for (const int64_t rows : {1, 70}) {
    const Program program = compiled(kNetwork, createCudaBackend());
    Context context(program);
    expectRun(context, program.graph(), rows, 0);
  }
  EXPECT_EQ(callsOf("nvrtcCompileProgram") - before, 1);
  std::filesystem::remove_all(folder);
}

// Asks the kernels' indexing about single elements, since a whole tensor would take minutes.
TEST(CudaIndices, AreRightPast32Bits) {
  using namespace cuda;
  const auto shared = std::make_shared<Gpu>(CudaOptions{});
  CudaDevice device(shared);
  std::string text = Source({}, 1).text({Addressing::Wide});
  text.insert(text.find("extern \"C\""), R"(
      struct Arguments { Layout<1> layout; i64 index; i64* offset; };
      DEVICE void run(const Arguments& arguments) {
        *arguments.offset = packAt(arguments.layout, arguments.index).offset[0];
      })");
  const std::shared_ptr<std::byte> answer = device.allocate(8);
  const Gpu::Scope scope(*shared);
  for (const int64_t inner : {int64_t{7}, int64_t{INT32_MAX}, int64_t{5} << 31}) {
    for (const int64_t index : {int64_t{INT32_MAX}, int64_t{1} << 31, (int64_t{1} << 34) + 12345}) {
      Arguments arguments;
      arguments.addLayout(
          {{nullptr, U8, 3, {(int64_t{1} << 35) / inner, 3, inner}, {11 * inner, 2 * inner, 1}}});
      ASSERT_EQ(arguments.variant().addressing, Addressing::Wide);
      const std::span<const int64_t> words = arguments.add(index, answer.get()).words();
      launch(KernelLaunch{shared->load(text),
                          {.blocks = 1, .threadsX = 1},
                          {words.begin(), words.end()},
                          false},
             device.stream());
      Tensor got(I64, {});
      device.download(got.data(), answer.get(), 8);
      EXPECT_EQ(got.toIntegers()[0],
                index / inner / 3 * 11 * inner + index / inner % 3 * 2 * inner + index % inner);
    }
  }
}

}  // namespace
}  // namespace mir::test
