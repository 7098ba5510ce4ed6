// Backends from outside: a whole one, a partial one, and one that wraps the CPU's.
// Which steps they are offered may change. What they make of those must be right.

#include <mir/builder.h>
#include <mir/interpreter.h>
#include <mir/partial_backend.h>
#include <mir/program.h>
#include <mir/session.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "accelerator.h"
#include "decoding.h"
#include "goldens.h"
#include "strided.h"

namespace app {

// Fused, unfused and from a released file. Each runs again, as a device may then replay.
void checkGoldensOn(const std::shared_ptr<const Backend>& backend) {
  for (const std::string& name : kGoldenNames) {
    const Tensors inputs = goldenInputs(name);
    const Tensors want = goldenOutputs(name);
    const std::array sessions = {Session(goldenModel(name), backend, {}),
                                 Session(goldenModel(name), backend, {.optimize = false}),
                                 Session("files/" + name + ".mir", backend, {})};
    for (const Session& session : sessions) {
      CHECK(haveSameValues(session.run(inputs), want));
      CHECK(haveSameValues(session.run(inputs), want));
    }
  }
}

// A whole backend

CASE(aWholeBackendPassesTheGoldens) {
  checkGoldensOn(std::make_shared<AcceleratorBackend>());
  CHECK(Accelerator::jobsDone > 0);
}

CASE(aReplayFollowsNewInputsAndSizes) {
  const Session session("models/affine.onnx", std::make_shared<AcceleratorBackend>(), {});
  const Tensors zeros = {Tensor(ElementType::F32, {2, 3})};
  const Tensors oneRow = {f32Tensor({1, 3}, {0, 1, 0})};
  for (int round = 0; round < 2; ++round) {
    CHECK(hasValues(session.run(oneRow)[0], {1, 2}, {3.5, 3}));
    CHECK(haveSameValues(session.run(affineInputs()), affineOutputs()));
    CHECK(hasValues(session.run(zeros)[0], {2, 2}, {0.5, 0, 0.5, 0}));
    session.releaseMemory();
  }
}

CASE(aBackendGetsTheLayoutsThatItAsksFor) {
  Graph graph;
  const Value x = graph.addInput("x", {ElementType::F32, {2, 3}});
  const Value weights = graph.add(ops::Softmax{1}, {transpose(x, {1, 0})});
  graph.addOutput("y", transpose(weights, {1, 0}));
  Context context(Program(std::move(graph), std::make_shared<AcceleratorBackend>(), evaluateOp));

  const Tensor logs = f32Tensor({2, 3}, {0, 0, 0, 0, std::log(3.0), std::log(9.0)});
  CHECK(hasValues(context.run({&logs, 1})[0], {2, 3}, {0.5, 0.25, 0.1, 0.5, 0.75, 0.9}));
}

CASE(tensorsMayStayOnTheDevice) {
  Accelerator device;
  const Tensor x = affineInputs()[0];
  Tensor y(ElementType::F32, {2, 2});
  const std::shared_ptr<std::byte> xMemory = device.allocate(x.byteSize());
  const std::shared_ptr<std::byte> yMemory = device.allocate(y.byteSize());
  const Tensors inputs = {Tensor::borrowFromDevice(x.element(), x.shape(), xMemory.get(), xMemory)};
  Tensors outputs = {Tensor::borrowFromDevice(y.element(), y.shape(), yMemory.get())};
  CHECK(inputs[0].isOnDevice());

  device.upload(xMemory.get(), x.data(), x.byteSize());
  const auto backend = std::make_shared<AcceleratorBackend>();
  Context(Program(loadGraph("models/affine.onnx"), backend, evaluateOp)).run(inputs, outputs);
  device.download(y.data(), yMemory.get(), y.byteSize());
  CHECK(haveSameValues({y}, affineOutputs()));
}

CASE(aDecoderKeepsItsCachesOnTheDevice) {
  checkDecoding(loadGraph(goldenModel("decoder")), std::make_shared<AcceleratorBackend>());
}

// A partial backend

class DirectConvolution : public Kernel {
 public:
  DirectConvolution(ops::Conv op, KeptWeights weights)
      : op_(std::move(op)), weights_(std::move(weights)) {}

  bool readsOperand(size_t index) const override { return index != 1; }

  void run(const Launch& launch) const override {
    const BoundView weights = weights_.bind(launch.bindings);
    const BoundView& result = launch.results[0];
    const int64_t top = op_.window.padsBefore[0].evaluate(launch.bindings);
    const int64_t left = op_.window.padsBefore[1].evaluate(launch.bindings);
    Position at = {};
    do {
      const Position corner = {at[0], 0, at[2] - top, at[3] - left};
      const float raw = sumOverWindow(launch.operands[0], corner, weights, at[1]);
      storeWithEpilogue(op_.epilogue, raw, launch.operands, result, at, Encoding());
    } while (stepForward(at, result));
  }

 private:
  static float sumOverWindow(const BoundView& x, const Position& corner, const BoundView& weights,
                             int64_t filter) {
    const int64_t channels = x.shape[1];
    const int64_t pixelStride = x.strides[1];
    const int64_t tapStride = weights.strides[1];
    double sum = 0;
    for (int64_t dy = 0; dy < 3; ++dy) {
      for (int64_t dx = 0; dx < 3; ++dx) {
        const int64_t row = corner[2] + dy;
        const int64_t column = corner[3] + dx;
        if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) continue;
        const float* pixel = addressOf(x, {corner[0], 0, row, column});
        const float* tap = addressOf(weights, {filter, 0, dy, dx});
        for (int64_t c = 0; c < channels; ++c) sum += pixel[c * pixelStride] * tap[c * tapStride];
      }
    }
    return static_cast<float>(sum);
  }

  static const float* addressOf(const BoundView& view, const Position& position) {
    return reinterpret_cast<const float*>(view.data) + distanceTo(view, position);
  }

  ops::Conv op_;
  KeptWeights weights_;
};

/// Takes the 3 x 3 convolutions that the CPU backend would do by Winograd's method.
class ConvolutionBackend : public PartialBackend {
 public:
  ConvolutionBackend() : PartialBackend(createBackend({.name = "cpu"})) {}

  std::string_view name() const override { return "direct-convolution"; }

  std::unique_ptr<Kernel> claim(const Step& step, const Plan& plan) const override {
    const auto* conv = std::get_if<ops::Conv>(&step.op);
    if (conv == nullptr || !isAllFloat32(step) || !canCompute(conv->epilogue)) return nullptr;
    const Extents ones = {1, 1};
    if (conv->groups != 1 || conv->window.strides != ones || conv->window.dilations != ones)
      return nullptr;

    constexpr int64_t kFewestChannels = 32;
    const View& view = step.operands[1];
    const Shape& shape = view.type.shape;
    if (shape[2] != 3 || shape[3] != 3 || !provablyAtMost(kFewestChannels, shape[1]))
      return nullptr;
    const Tensor* weights = plan.constantBehind(view);
    if (weights == nullptr) return nullptr;
    std::printf("     a Conv was offered, and taken\n");
    return std::make_unique<DirectConvolution>(*conv, KeptWeights(view, *weights));
  }
};

CASE(aPartialBackendPassesTheGoldens) { checkGoldensOn(std::make_shared<ConvolutionBackend>()); }

// Only the tap at (0, 2) of filter f's channel f + 1 is 1, so the result is the image, shifted.
CASE(aWideConvolutionIsRightWhoeverTakesIt) {
  constexpr int64_t kChannels = 64;
  constexpr int64_t kSide = 16;
  Tensor filters(ElementType::F32, {kChannels - 1, kChannels, 3, 3});
  for (int64_t f = 0; f < kChannels - 1; ++f)
    filters.set((f * kChannels + f + 1) * 9 + 2, Scalar::ofReal(1));
  const Tensor image = wavyTensor({1, kChannels, kSide, kSide});
  Reals want;
  for (int64_t channel = 1; channel < kChannels; ++channel) {
    for (int64_t row = 0; row < kSide - 2; ++row) {
      for (int64_t column = 2; column < kSide; ++column)
        want.push_back(image.at((channel * kSide + row) * kSide + column).real());
    }
  }

  Graph graph;
  const Value x = graph.addInput("x", image.type());
  const ops::Conv conv = {.window = {{1, 1}, {1, 1}, {0, 0}, {0, 0}}};
  graph.addOutput("y", graph.add(conv, {x, constant(graph, filters)}));
  optimize(graph, standardRules(evaluateOp));
  Context context(Program(std::move(graph), std::make_shared<ConvolutionBackend>(), evaluateOp));
  CHECK(hasValues(context.run({&image, 1})[0], {1, kChannels - 1, kSide - 2, kSide - 2}, want));
}

// A backend around the CPU's, as a tracer would be

std::atomic<int> wrappedLaunches = 0;

class ForwardingKernel : public Kernel {
 public:
  explicit ForwardingKernel(std::unique_ptr<Kernel> inner) : inner_(std::move(inner)) {}

  size_t workspaceBytes(const Launch& launch) const override {
    return inner_->workspaceBytes(launch);
  }
  void run(const Launch& launch) const override {
    ++wrappedLaunches;
    inner_->run(launch);
  }
  bool readsOperand(size_t index) const override { return inner_->readsOperand(index); }

 private:
  std::unique_ptr<Kernel> inner_;
};

/// Keeps the start of the workspace for itself, and so makes a Launch of its own.
class GuardingKernel : public ForwardingKernel {
 public:
  using ForwardingKernel::ForwardingKernel;

  size_t workspaceBytes(const Launch& launch) const override {
    return kPromisedAlignment + ForwardingKernel::workspaceBytes(launch);
  }
  void run(const Launch& launch) const override {
    std::byte* const rest = launch.workspace + kPromisedAlignment;
    std::fill(launch.workspace, rest, kFlippedBits);
    ForwardingKernel::run({launch.operands, launch.results, launch.bindings, rest, launch.device});
    CHECK(std::count(launch.workspace, rest, kFlippedBits) == kPromisedAlignment);
  }
};

template <class Wrapper>
class WrappingBackend : public Backend {
 public:
  std::string_view name() const override { return cpu_->name(); }
  std::unique_ptr<Device> createDevice() const override { return cpu_->createDevice(); }
  std::optional<Axes> operandOrder(const Operation& operation, size_t operand,
                                   const View& view) const override {
    return cpu_->operandOrder(operation, operand, view);
  }
  Axes resultOrder(const Operation& operation, Axes suggested) const override {
    return cpu_->resultOrder(operation, std::move(suggested));
  }
  std::unique_ptr<Kernel> compile(const Step& step, const Plan& plan) const override {
    std::unique_ptr<Kernel> kernel = cpu_->compile(step, plan);
    if (kernel == nullptr) return nullptr;
    return std::make_unique<Wrapper>(std::move(kernel));
  }

 private:
  std::shared_ptr<const Backend> cpu_ = createBackend({.name = "cpu", .threads = 2});
};

CASE(theCpuKernelsRunThroughAWrapper) {
  const auto backend = std::make_shared<WrappingBackend<ForwardingKernel>>();
  checkGoldensOn(backend);
  checkDecoding(loadGraph(goldenModel("decoder")), backend);
  CHECK(wrappedLaunches > 0);
}

CASE(theCpuKernelsRunOnAWrappersLaunch) {
  checkGoldensOn(std::make_shared<WrappingBackend<GuardingKernel>>());
}

/// The host, with each buffer apart.
class SeparatingBackend : public WrappingBackend<ForwardingKernel> {
 public:
  static inline int allocations = 0;

  std::unique_ptr<Device> createDevice() const override { return std::make_unique<Host>(); }

 private:
  struct Host : Device {
    bool wantsSeparateBuffers() const override { return true; }
    std::shared_ptr<std::byte> allocate(size_t bytes) override {
      ++allocations;
      return Device::allocate(bytes);
    }
  };
};

CASE(theCpuKernelsRunOnADerivedHost) {
  checkGoldensOn(std::make_shared<SeparatingBackend>());
  CHECK(SeparatingBackend::allocations > 0);
}

}  // namespace app

int main() { return app::runCases(); }
