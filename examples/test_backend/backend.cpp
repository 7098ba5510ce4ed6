// This backend has a mistake in it on purpose. docs/testing.md finds and mends it.

#include "backend.h"

#include <mir/partial_backend.h>
#include <mir/session.h>

#include <cmath>

namespace {

using namespace mir;

// One row along the last axis of a strided view.
class Row {
 public:
  Row(const BoundView& view, int64_t row)
      : data_(reinterpret_cast<float*>(view.data)), stride_(view.strides[view.rank - 1]) {
    for (int axis = view.rank - 2; axis >= 0; row /= view.shape[axis--])
      data_ += row % view.shape[axis] * view.strides[axis];
  }
  float& operator[](int64_t i) const { return data_[i * stride_]; }

 private:
  float* data_;
  int64_t stride_;
};

class LayerNorm : public Kernel {
 public:
  LayerNorm(float epsilon, int weight, int bias)
      : epsilon_(epsilon), weight_(weight), bias_(bias) {}

  void run(const Launch& launch) const override {
    const BoundView& out = launch.results[0];
    const int64_t width = out.shape[out.rank - 1];
    for (int64_t row = 0; row < out.size() / width; ++row) {
      const Row x(launch.operands[0], row);
      float sum = 0;
      for (int64_t i = 0; i < width; ++i) sum += x[i];
      const float mean = sum / width;
      float squares = 0;
      for (int64_t i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
      const float scale = 1 / std::sqrt(squares / (width - 1) + epsilon_);

      const Row y(out, row);
      for (int64_t i = 0; i < width; ++i) y[i] = (x[i] - mean) * scale;
      for (int64_t i = 0; weight_ > 0 && i < width; ++i)
        y[i] *= Row(launch.operands[weight_], row)[i];
      for (int64_t i = 0; bias_ > 0 && i < width; ++i) y[i] += Row(launch.operands[bias_], row)[i];
    }
  }

 private:
  float epsilon_;
  int weight_;  // Positions among the operands, or 0 for none.
  int bias_;
};

class NormBackend : public PartialBackend {
 public:
  NormBackend() : PartialBackend(createBackend({.name = "cpu"})) {}

  std::string_view name() const override { return "layer-norm"; }

  std::unique_ptr<Kernel> claim(const Step& step, const Plan& /*plan*/) const override {
    const auto* norm = std::get_if<ops::Norm>(&step.op);
    if (norm == nullptr || !norm->centered || step.operands[0].type.element != ElementType::F32)
      return nullptr;
    const PeeledCall weight =
        peel(norm->epilogue, Function::Mul).value_or(PeeledCall{0, norm->epilogue});
    const PeeledCall bias = peel(weight.rest, Function::Add).value_or(PeeledCall{0, weight.rest});
    if (!bias.rest.empty()) return nullptr;
    return std::make_unique<LayerNorm>(norm->epsilon, weight.operand, bias.operand);
  }
};

}  // namespace

std::shared_ptr<const mir::Backend> createNormBackend() { return std::make_shared<NormBackend>(); }
