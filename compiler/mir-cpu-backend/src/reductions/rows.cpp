// Softmax and Norm: kernels that need a whole row before they can write any of it.

#include <cmath>
#include <numeric>

#include "elementwise/formula_runner.h"
#include "kernels.h"
#include "loops/loop_nest.h"

namespace mir::cpu {
namespace {

struct RowSchedule {
  /// The loops around each plane.
  LoopNest planes;
  Loop rows = {};
  Loop columns = {};
  int64_t blockRows = 0;
  size_t bytesPerWorker = 0;
  size_t workspaceBytes = 0;
};

class RowKernel : public ScheduledKernel<RowSchedule> {
 public:
  RowKernel(const Machine& machine, const Step& step, int64_t axis, const Formula& epilogue)
      : machine_(machine),
        axis_(static_cast<int>(axis)),
        type_(step.operands[0].type.element),
        lane_(*laneOf(type_)),
        result_(step.results[0].type.element),
        hasEpilogue_(!epilogue.empty()),
        load_(machine.isa, type_, lane_),
        epilogue_(machine.isa, epilogue, result_, /*firstIsRaw=*/true) {}

 protected:
  /// `out` may be `x`. `operands` are the step's, starting at this block, of which this is `row`.
  virtual void transform(float* out, const float* x, int64_t length,
                         std::span<const Plane> operands, int64_t row) const = 0;
  virtual void transform(std::span<double> row) const = 0;

  const InstructionSet& isa() const { return machine_.isa; }

 private:
  bool dependsOnViewsAlone() const final { return true; }

  RowSchedule schedule(const Launch& launch) const final {
    RowSchedule s = {.planes = LoopNest(launch.operands, launch.results[0])};
    s.planes.pushAxes(0, axis_);
    s.planes.pushAxes(axis_ + 1, launch.results[0].rank);
    s.columns = s.planes.along(axis_);
    s.rows = s.planes.pop();
    // Short rows go several at a time, and so do strided ones, which then share their cache lines.
    constexpr int64_t kBlockElements = 8192;
    constexpr int64_t kMostRows = 256;
    const int64_t length = s.columns.extent;
    s.blockRows =
        std::clamp<int64_t>(kBlockElements / length, 1, std::min(kMostRows, s.rows.extent));
    s.bytesPerWorker = Scratch::bytesFor<double>(s.blockRows * length) + epilogue_.scratchBytes();
    s.workspaceBytes = machine_.workspaceFor(s.bytesPerWorker);
    return s;
  }

  void follow(const RowSchedule& s, const Launch& launch) const final {
    const int64_t blocks = ceilDivide(s.rows.extent, s.blockRows);
    const auto runBlocks = [&](int64_t first, int64_t last, int worker) {
      const Scratch scratch(launch.workspace, s.bytesPerWorker, worker);
      LoopNest::Planes planes;
      for (int64_t item = first; item < last; ++item) {
        s.planes.locate(item / blocks, s.rows, s.columns, planes);
        const int64_t row = item % blocks * s.blockRows;
        s.planes.shift(planes, row, 0);
        runBlock(std::span(planes).first(launch.operands.size() + 1),
                 std::min(s.blockRows, s.rows.extent - row), s.columns.extent, scratch);
      }
    };
    constexpr double kWorkPerElement = 4 * kWorkOfFunction;
    const double work = kWorkPerElement * static_cast<double>(s.blockRows * s.columns.extent);
    machine_.forRanges(s.planes.size() * blocks, work, runBlocks);
  }

  void runBlock(std::span<Plane> planes, int64_t rows, int64_t length, Scratch scratch) const {
    const Plane result = planes.back();
    const std::span<Plane> operands = planes.first(planes.size() - 1);
    const Plane buffer = rowMajorPlane(scratch.take<double>(rows * length), length);
    const bool readsInPlace = type_ == ElementType::F32 && operands[0].column == 1;
    const bool writesInPlace = lane_ == ElementType::F32 && result_ == lane_ && result.column == 1;
    const Plane x = readsInPlace ? operands[0] : buffer;
    const Plane y = writesInPlace ? result : buffer;
    if (!readsInPlace) load_(buffer, operands[0], rows, length);
    for (int64_t row = 0; row < rows; ++row) {
      if (lane_ == ElementType::F32) {
        transform(floatsOf(y) + row * y.row, floatsOf(x) + row * x.row, length, operands, row);
      } else {
        transform(
            {reinterpret_cast<double*>(buffer.data) + row * length, static_cast<size_t>(length)});
      }
    }
    operands[0] = y;
    if (hasEpilogue_ || !writesInPlace) epilogue_.run(result, operands, rows, length, scratch);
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
        subtract_(machine.isa.floatFunction(Function::Sub)),
        multiply_(machine.isa.floatFunction(Function::Mul)) {}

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
      isa().exponentiate(out, x, 1, 0, length, &part, nullptr);
      return applyScalar(multiply_, out, out, 1 / part, length);
    }

    // The exponentials are only summed, so they go through a small buffer and leave x alone.
    constexpr int64_t kChunk = 1024;
    std::array<float, kChunk> discarded;
    const float top = isa().reduce(Function::Max, x, length);
    // The largest is left out of the sum, where its 1 would swallow a rest that is far below 1.
    const float* const peak = std::find(x, x + length, top);
    double rest = std::isfinite(top) ? 0 : NAN;
    for (const float* start = x; start != x + length;) {
      if (start == peak) {
        ++start;
        continue;
      }
      const float* const end = start < peak ? peak : x + length;
      const int64_t count = std::min(kChunk, end - start);
      float largest = 0;
      isa().exponentiate(discarded.data(), start, 1, 0, count, &part, &largest);
      if (largest != -HUGE_VALF) rest += part * std::exp(double{largest} - top);
      start += count;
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
  const auto takeOperandOf = [&](Function function) {
    std::optional<PeeledCall> call = peel(affine.rest, function);
    if (!call || step.operands[call->operand].strides.back() != 1) return 0;
    affine.rest = std::move(call->rest);
    return call->operand;
  };
  affine.weight = takeOperandOf(Function::Mul);
  affine.bias = takeOperandOf(Function::Add);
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
    isa().normalise(out, x, length,
                    {.epsilon = static_cast<float>(epsilon_),
                     .centered = centered_,
                     .weight = rowOf(weight_),
                     .bias = rowOf(bias_)});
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

KernelPointer makeSoftmax(const ops::Softmax& op, const Request& request) {
  return std::make_unique<SoftmaxKernel>(request.machine, op, request.step);
}

KernelPointer makeNorm(const ops::Norm& op, const Request& request) {
  const Affine affine = findAffine(op.epilogue, request.step);
  return std::make_unique<NormKernel>(request.machine, op, request.step, affine);
}

}  // namespace

std::vector<KernelRow> rowKernels() { return {kernelFor(makeSoftmax), kernelFor(makeNorm)}; }

}  // namespace mir::cpu
