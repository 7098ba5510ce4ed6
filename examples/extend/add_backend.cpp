// A backend that runs Softmax over rows itself, and leaves every other step to the CPU backend.

#include <mir/partial_backend.h>
#include <mir/session.h>

#include <algorithm>
#include <cmath>
#include <iostream>

namespace {

using namespace mir;

class RowSoftmax : public Kernel {
 public:
  void run(const Launch& launch) const override {
    const BoundView& in = launch.operands[0];
    const BoundView& out = launch.results[0];
    const int64_t width = in.shape[1];
    for (int64_t row = 0; row < in.shape[0]; ++row) {
      const float* x = reinterpret_cast<const float*>(in.data) + row * in.strides[0];
      float* y = reinterpret_cast<float*>(out.data) + row * out.strides[0];
      const float largest = *std::max_element(x, x + width);
      float sum = 0;
      for (int64_t i = 0; i < width; ++i) sum += y[i] = std::exp(x[i] - largest);
      for (int64_t i = 0; i < width; ++i) y[i] /= sum;
    }
  }
};

class SoftmaxBackend : public PartialBackend {
 public:
  SoftmaxBackend() : PartialBackend(createBackend({.name = "cpu"})) {}

  std::string_view name() const override { return "row-softmax"; }

  std::unique_ptr<Kernel> claim(const Step& step, const Plan& /*plan*/) const override {
    const auto hasRows = [](const View& view) {
      return view.type.element == ElementType::F32 && view.type.rank() == 2 && view.strides[1] == 1;
    };
    const auto* softmax = std::get_if<ops::Softmax>(&step.op);
    const bool isOurs = softmax != nullptr && softmax->axis == 1 && !softmax->log &&
                        hasRows(step.operands[0]) && hasRows(step.results[0]);
    std::cout << step.kind << (isOurs ? ": taken\n" : ": left to the CPU backend\n");
    return isOurs ? std::make_unique<RowSoftmax>() : nullptr;
  }
};

}  // namespace

int main() try {
  const ModelSource model = ModelSource::ofBytes(R"(mir 1
    input %x: f32[batch, 2]
    %0 = FullyConnected %x, f32[2, 2](1, 0, 0, 2)
    %y = Softmax %0 {axis = 1}
    output "y" = %y)");
  const Session session(model, std::make_shared<SoftmaxBackend>(), {});

  const Tensor x = Tensor::ofReals(ElementType::F32, {1, 2}, std::array{1.0, 1.0});
  for (const double y : session.run({&x, 1})[0].toReals()) std::cout << y << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
