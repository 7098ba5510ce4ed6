// What NVIDIA's libraries may do, by their manuals, and the backend must survive.

#include <cmath>
#include <thread>

#include "mir-cuda-backend/cuda_test.h"
#include "runtime/gpu.h"

namespace mir::test {
namespace {

using enum ElementType;

constexpr std::string_view kLayer = R"(input %x: f32[a, 8]
    %p = FullyConnected %x, random f32[8, 8], random f32[8] {epilogue = Add($0, $1)}
    %y = Softmax %p {axis = 1})";

void expectRuns(const Program& program, int runs) {
  Context context(program);
  for (int run = 0; run < runs; ++run) {
    const std::vector<Tensor> inputs = {randomTensor(F32, {3, 8}, run)};
    expectAgreement(context.run(inputs), interpret(program.graph(), inputs));
  }
}

TEST(CudaCapture, OneThatFailsIsLaunchedDirectlyAndNotTriedForEver) {
  if (!isEmulated()) GTEST_SKIP();
  const Setting spoils("MIR_EMULATED_CUDA_SYNCHRONISE_IN_CAPTURES", "1");
  const int64_t before = callsOf("cuStreamBeginCapture");
  expectRuns(compiled(kLayer), 20);
  EXPECT_THAT(callsOf("cuStreamBeginCapture") - before,
              testing::AllOf(testing::Ge(2), testing::Le(4)));
}

TEST(CudaCapture, SurvivesAThreadThatKeepsSynchronisingTheDevice) {
  const cuda::Gpu shared({});
  const auto synchronise =
      reinterpret_cast<CUresult (*)()>(cuda::driver().library.find("cuCtxSynchronize"));
  const std::jthread other([&](const std::stop_token& stop) {
    const cuda::Gpu::Scope scope(shared);
    while (!stop.stop_requested()) {
      synchronise();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  });
  const Program program = compiled(kLayer);
  for (int i = 0; i < 20; ++i) expectRuns(program, 3);
}

TEST(CudaCapture, NoHandleIsDestroyedForThatWouldSpoilOneOnAnotherThread) {
  if (!isEmulated()) GTEST_SKIP();
  for (const char* declines : {"", "1"}) {
    const Setting setting("MIR_EMULATED_CUDA_NO_LT", declines);
    expectRuns(compiled(kLayer, createCudaBackend()), 1);
  }
  EXPECT_EQ(callsOf("cublasLtDestroy") + callsOf("cublasDestroy"), 0);
}

TEST(CudaCublas, NaNSurvivesReluAfterALargeProduct) {
  for (const std::string_view type : {"f32", "f16"}) {
    const Graph graph = graphOf(fmt::format(R"(input %x: {0}[64, 64]
        %y = FullyConnected %x, random {0}[64, 64], random {0}[64] {{epilogue = Relu(Add($0, $1))}})",
                                            type));
    std::vector<Tensor> inputs = randomInputs(graph);
    inputs[0].set(70, Scalar::ofReal(NAN));
    expectBackendAgrees(gpu(), graph, {inputs}, kHalf);
  }
}

TEST(CudaCublas, AProductThatItRefusesLateGoesToTheTiledKernel) {
  const Setting refuses("MIR_EMULATED_CUDA_NOT_SUPPORTED", "1");
  expectRuns(compiled(kLayer), 3);
  check(R"(input %x: f32[2, a, 3, b]
           %y = FullyConnected %x, random f32[2, 1, 4, 8] {perm_a = [0, 2, 1, 3]})",
        {{5, 4}});
}

TEST(CudaCublas, AnOddNumberOfListedMatrices) {
  check(R"(input %x: f32[3, a, 3, b]
           %y = FullyConnected %x, random f32[3, 1, 4, 8] {perm_a = [0, 2, 1, 3]})",
        {{5, 4}});
}

}  // namespace
}  // namespace mir::test
