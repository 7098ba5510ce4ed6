// Softmax and Norm: kernels that need a whole row before they can write any of it.

#include <cmath>
#include <numeric>

#include "formula_runner.h"
#include "kernels/kernels.h"
#include "nest.h"

namespace mir::cpu {
namespace {

class RowKernel : public Kernel {
 public:
  RowKernel(const Machine& machine, const Step& step, int64_t axis, const Formula& epilogue)
      : machine_(machine),
        axis_(static_cast<int>(axis)),
        type_(step.operands[0].type.element),
        lane_(*laneOf(type_)),
        result_(step.results[0].type.element),
        hasEpilogue_(!epilogue.empty()),
        load_(machine.simd, type_, lane_),
        epilogue_(machine.simd, epilogue, result_, true) {}

  size_t workspaceBytes(const Launch& launch) const final {
    return Scratch::total(machine_, bytesPerWorker(launch));
  }

  void run(const Launch& launch) const final {
    Nest nest(launch.operands, launch.results[0]);
    nest.pushAxes(0, axis_);
    nest.pushAxes(axis_ + 1, launch.results[0].rank);
    const Loop columns = nest.along(axis_);
    const Loop rows = nest.pop();
    const int64_t height = std::min(rows.extent, rowsAtOnce(columns.extent));
    const int64_t blocks = ceilDivide(rows.extent, height);
    const double work = 16.0 * static_cast<double>(height * columns.extent);
    machine_.forRanges(nest.size() * blocks, work, [&](int64_t first, int64_t last, int worker) {
      Nest::Planes planes;
      for (int64_t item = first; item < last; ++item) {
        nest.locate(item / blocks, rows, columns, planes);
        const int64_t row = item % blocks * height;
        nest.shift(planes, row, 0);
        runBlock(std::span(planes).first(launch.operands.size() + 1),
                 std::min(height, rows.extent - row), columns.extent,
                 Scratch(launch.workspace, bytesPerWorker(launch), worker));
      }
    });
  }

 protected:
  /// `out` may be `x`. `operands` are the step's, starting at this block, of which this is `row`.
  virtual void transform(float* out, const float* x, int64_t length,
                         std::span<const Plane> operands, int64_t row) const = 0;
  virtual void transform(std::span<double> row) const = 0;

  const Simd& simd() const { return machine_.simd; }

 private:
  // Short rows go several at a time, and so do strided ones, which then share their cache lines.
  static int64_t rowsAtOnce(int64_t length) {
    return std::clamp<int64_t>(8192 / std::max<int64_t>(length, 1), 1, 256);
  }

  size_t bytesPerWorker(const Launch& launch) const {
    const int64_t length = launch.results[0].shape[axis_];
    return Scratch::bytesFor<double>(rowsAtOnce(length) * length) + epilogue_.scratchBytes();
  }

  void runBlock(std::span<Plane> planes, int64_t rows, int64_t length, Scratch scratch) const {
    const Plane result = planes.back();
    const std::span<Plane> operands = planes.first(planes.size() - 1);
    const Plane buffer = rowMajorPlane(scratch.take<double>(rows * length), length);
    const Plane x = type_ == ElementType::F32 && operands[0].column == 1 ? operands[0] : buffer;
    const Plane y =
        lane_ == ElementType::F32 && result_ == lane_ && result.column == 1 ? result : buffer;
    if (x.data == buffer.data) load_(buffer, operands[0], rows, length);
    for (int64_t row = 0; row < rows; ++row) {
      if (lane_ == ElementType::F32) {
        transform(floatsOf(y) + row * y.row, floatsOf(x) + row * x.row, length, operands, row);
      } else {
        transform(
            {reinterpret_cast<double*>(buffer.data) + row * length, static_cast<size_t>(length)});
      }
    }
    operands[0] = y;
    if (hasEpilogue_ || y.data != result.data)
      epilogue_.run(result, operands, rows, length, scratch);
  }

  const Machine& machine_;
  int axis_;
  ElementType type_;
  ElementType lane_;
  ElementType result_;
  bool hasEpilogue_;
  Conversion load_;
  FormulaRunner epilogue_;
};

class SoftmaxKernel : public RowKernel {
 public:
  SoftmaxKernel(const Machine& machine, const ops::Softmax& op, const Step& step)
      : RowKernel(machine, step, op.axis, {}),
        log_(op.log),
        subtract_(machine.simd.floatFunction(Function::Sub)),
        multiply_(machine.simd.floatFunction(Function::Mul)) {}

 private:
  static void applyScalar(MapFunction function, float* out, const float* x, float scalar,
                          int64_t length) {
    const std::array<Plane, 2> arguments = {rowMajorPlane(x, 0),
                                            Plane{reinterpret_cast<std::byte*>(&scalar), 0, 0}};
    function(rowMajorPlane(out, 0), arguments.data(), 1, length);
  }

  void transform(float* out, const float* x, int64_t length, std::span<const Plane> /*operands*/,
                 int64_t /*row*/) const override {
    float part = 0;
    if (!log_) {
      simd().exponentiate(out, x, 1, 0, length, &part, nullptr);
      return applyScalar(multiply_, out, out, 1 / part, length);
    }

    // The exponentials are only summed, so they go through a small buffer and leave x alone.
    constexpr int64_t kChunk = 1024;
    std::array<float, kChunk> discarded;
    const float top = simd().reduce(Function::Max, x, length);
    // The largest is left out of the sum, where its 1 would swallow a rest that is far below 1.
    const float* const peak = std::find(x, x + length, top);
    double rest = std::isfinite(top) ? 0 : NAN;
    for (const float* start = x; start != x + length;) {
      const int64_t count = std::min(kChunk, (start <= peak ? peak : x + length) - start);
      float largest = 0;
      simd().exponentiate(discarded.data(), start, 1, 0, count, &part, &largest);
      if (largest != -HUGE_VALF) rest += part * std::exp(double{largest} - top);
      start += start == peak ? 1 : count;
    }
    applyScalar(subtract_, out, x, top, length);
    applyScalar(subtract_, out, out, static_cast<float>(std::log1p(rest)), length);
  }

  void transform(std::span<double> row) const override {
    double& peak = *std::max_element(row.begin(), row.end());
    const double largest = peak;
    // The peak is left out of the sum here too. It adds NaN if it is not finite, and otherwise 0.
    double rest = 0;
    for (double& x : row) {
      x -= largest;
      rest += &x == &peak ? x : std::exp(x);
    }
    for (double& x : row) x = log_ ? x - std::log1p(rest) : std::exp(x) / (1 + rest);
  }

  bool log_;
  MapFunction subtract_;
  MapFunction multiply_;
};

// The operands that hold a float32 norm's weight and bias, or 0, and the epilogue without them.
struct Affine {
  int weight = 0;
  int bias = 0;
  Formula rest;
};

Affine findAffine(const Formula& epilogue, const Step& step) {
  Affine affine = {.rest = epilogue};
  if (step.operands[0].type.element != ElementType::F32) return affine;
  for (const Function function : {Function::Mul, Function::Add}) {
    std::optional<PeeledCall> call = peel(affine.rest, function);
    if (!call || step.operands[call->operand].strides.back() != 1) continue;
    (function == Function::Mul ? affine.weight : affine.bias) = call->operand;
    affine.rest = std::move(call->rest);
  }
  return affine;
}

class NormKernel : public RowKernel {
 public:
  NormKernel(const Machine& machine, const ops::Norm& op, const Step& step, const Affine& affine)
      : RowKernel(machine, step, step.operands[0].type.rank() - 1, affine.rest),
        epsilon_(op.epsilon),
        centered_(op.centered),
        weight_(affine.weight),
        bias_(affine.bias) {}

 private:
  void transform(float* out, const float* x, int64_t length, std::span<const Plane> operands,
                 int64_t row) const override {
    const auto rowOf = [&](int operand) {
      return operand > 0 ? floatsOf(operands[operand]) + row * operands[operand].row : nullptr;
    };
    simd().normalise(out, x, length,
                     {static_cast<float>(epsilon_), centered_, rowOf(weight_), rowOf(bias_)});
  }

  void transform(std::span<double> row) const override {
    const auto size = static_cast<double>(row.size());
    const double mean = centered_ ? std::reduce(row.begin(), row.end()) / size : 0;
    double squares = 0;
    for (const double x : row) squares += (x - mean) * (x - mean);
    const double scale = 1 / std::sqrt(squares / size + epsilon_);
    for (double& x : row) x = (x - mean) * scale;
  }

  double epsilon_;
  bool centered_;
  int weight_;
  int bias_;
};

}  // namespace

KernelPointer makeSoftmax(const Machine& machine, const ops::Softmax& op, const Step& step) {
  return std::make_unique<SoftmaxKernel>(machine, op, step);
}

KernelPointer makeNorm(const Machine& machine, const ops::Norm& op, const Step& step) {
  return std::make_unique<NormKernel>(machine, op, step, findAffine(op.epilogue, step));
}

}  // namespace mir::cpu
