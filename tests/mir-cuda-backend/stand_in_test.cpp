// Each of these plants a fault that the stand-in must catch.

#include <cmath>

#include "mir-cuda-backend/cuda_test.h"
#include "runtime/device.h"

namespace mir::test {
namespace {

using namespace cuda;

class StandIn : public testing::Test {
 protected:
  void SetUp() override {
    if (!isEmulated()) GTEST_SKIP();
    gpu_ = std::make_shared<Gpu>(CudaOptions{});
    device_.emplace(gpu_);
    scope_.emplace(*gpu_);
  }

  void launch(const std::string& body, std::byte* data, int blocksY = 1) {
    CUfunction function = gpu_->load(
        "struct Arguments { float* y; };\nextern \"C\" __global__ void entry(Arguments arguments) "
        "{\n"
        "__shared__ float shared[64]; float* y = arguments.y; const int i = threadIdx.x;\n" +
        body + "}");
    const Grid grid = {.blocks = 1, .threadsX = 64, .blocksY = blocksY};
    cuda::launch(KernelLaunch{function, grid, {std::bit_cast<int64_t>(data)}, false},
                 device_->stream());
  }

  // Runs 64 threads on `count` floats, and returns the first.
  double run(const std::string& body, size_t count = 64) {
    const std::shared_ptr<std::byte> memory = device_->allocate(count * sizeof(float));
    launch(body, memory.get());
    Tensor first(ElementType::F32, {});
    device_->download(first.data(), memory.get(), first.byteSize());
    return first.toReals()[0];
  }

  const Setting unrecorded_ = {"MIR_EMULATED_CUDA_RECORD", ""};
  std::shared_ptr<Gpu> gpu_;
  std::optional<CudaDevice> device_;
  std::optional<Gpu::Scope> scope_;
};

TEST_F(StandIn, AMissingBarrierChangesTheAnswer) {
  EXPECT_EQ(
      run("shared[i] = 0; __syncthreads(); shared[i] = i; __syncthreads(); y[i] = shared[63 - i];"),
      63);
  EXPECT_EQ(run("shared[i] = 0; __syncthreads(); shared[i] = i; y[i] = shared[63 - i];"), 0);
}

TEST_F(StandIn, ADivergentBarrier) {
  EXPECT_DEATH(run("if (i < 40) __syncthreads();"), "divergent barrier");
}

TEST_F(StandIn, AShuffleWithLanesMissing) {
  EXPECT_DEATH(run("if (i < 20) y[i] = __shfl_xor_sync(~0u, i, 1);"), "lanes that never reach it");
}

TEST_F(StandIn, AMissingBoundsCheckAndAWriteOnePastTheEnd) {
  EXPECT_DEATH(run("y[i] = y[i + 1];"), "an access outside an allocation");
  EXPECT_DEATH(run("y[i] = 1;", 63), "a write outside an allocation");
}

TEST_F(StandIn, UnwrittenSharedMemoryIsNaN) { EXPECT_TRUE(std::isnan(run("y[i] = shared[i];"))); }

TEST_F(StandIn, ASharedIndexOutOfRangeAndAMisalignedVector) {
  EXPECT_DEATH(run("shared[i + 1] = 1;"), "out of bounds");
  EXPECT_DEATH(run("struct alignas(16) Four { float x[4]; }; *(Four*)y = *(Four*)(y + 1);"),
               "misaligned");
}

TEST_F(StandIn, TheHostReadingDeviceMemory) {
  const std::shared_ptr<std::byte> memory = device_->allocate(4);
  EXPECT_DEATH(std::exit(*reinterpret_cast<volatile int*>(memory.get())),
               "the host touched device memory");
}

TEST_F(StandIn, AGridThatIsTooTall) {
  EXPECT_THAT([&] { launch("y[i] = 1;", nullptr, 65536); }, refusesWith("invalid argument"));
}

TEST_F(StandIn, AMissingWaitLeavesTheOldValue) {
  const std::shared_ptr<std::byte> memory = device_->allocate(256);
  float value = 0;
  launch("y[i] = 1;", memory.get());
  ASSERT_EQ(driver().cuMemcpyDtoHAsync(&value, addressOf(memory.get()), 4, device_->stream()),
            CUDA_SUCCESS);
  EXPECT_EQ(value, 0);
  device_->finish();
  EXPECT_EQ(value, 1);
}

TEST_F(StandIn, SwappedOperandsGiveAnotherProduct) {
  Tensor host = reals({3, 4}, {1, 2, 3, 4, 0, 1, 0, 0, 0, 0, 0, 0});
  const std::shared_ptr<std::byte> memory = device_->allocate(host.byteSize());
  const std::shared_ptr<std::byte> workspace = device_->allocate(device_->blas().workspaceBytes());
  const auto matrix = [&](int i) { return Gemm::Matrix{memory.get() + 16 * i, false, 2}; };
  const auto product = [&](int first, int second) {
    device_->upload(memory.get(), host.data(), host.byteSize());
    const Gemm gemm = {.rows = 2,
                       .columns = 2,
                       .depth = 2,
                       .a = matrix(first),
                       .b = matrix(second),
                       .result = matrix(2)};
    device_->blas().fused(gemm, workspace.get()).value().run(device_->stream());
    Tensor result(ElementType::F32, {4});
    device_->download(result.data(), matrix(2).data, result.byteSize());
    return result.toReals();
  };
  // Row-major, [[1, 2], [3, 4]] @ [[0, 1], [0, 0]] needs its second operand passed first.
  EXPECT_THAT(product(1, 0), testing::ElementsAre(0, 1, 0, 3));
  EXPECT_THAT(product(0, 1), testing::ElementsAre(3, 4, 0, 0));
}

}  // namespace
}  // namespace mir::test
