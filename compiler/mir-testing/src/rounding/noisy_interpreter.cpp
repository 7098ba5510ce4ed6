#include "rounding/noisy_interpreter.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <unordered_set>

#include "mir/interpreter.h"
#include "mir/ir/packed_blocks.h"
#include "mir/ops/rounding.h"
#include "mir/support/format.h"

namespace mir::checking {
namespace {

using enum ElementType;
using Operands = std::span<const Tensor>;

Tensor widened(const Tensor& x) {
  Tensor wide(F64, x.shape());
  const std::vector<double> values = x.toReals();
  std::copy(values.begin(), values.end(), wide.elements<double>().begin());
  return wide;
}

bool isFinite(const Tensor& x) {
  const std::vector<double> values = x.toReals();
  return std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); });
}

// The length of each run of elements along `axis`, whose extent becomes 1.
Tensor lengthsAlong(const Tensor& x, int64_t axis) {
  Extents shape = x.shape();
  const int64_t depth = shape[axis];
  shape[axis] = 1;
  const int64_t inner = elementCount(std::span(shape).subspan(axis));
  Tensor lengths(F64, shape);
  const std::span<double> sums = lengths.elements<double>();
  const std::vector<double> values = x.toReals();
  for (int64_t first = 0; first < lengths.size(); first += inner) {
    for (int64_t k = 0; k < depth; ++k) {
      const double* line = values.data() + first * depth + k * inner;
      for (int64_t i = 0; i < inner; ++i) sums[first + i] += finiteSize(line[i] * line[i]);
    }
  }
  for (double& sum : sums) sum = std::sqrt(sum);
  return lengths;
}

// Strassen's algorithm adds rows together, so each has a part in the others' errors.
Tensor blended(Tensor lengths) {
  const std::span<double> all = lengths.elements<double>();
  const double mean = std::inner_product(all.begin(), all.end(), all.begin(), 0.0) / lengths.size();
  for (double& length : all) length = std::sqrt((length * length + mean) / 2);
  return lengths;
}

// The size that the error of y = function(x) is relative to, given the sizes of those two.
double errorScaleOf(Accuracy accuracy, double x, double y) {
  switch (accuracy) {
    case Accuracy::Exact:
      return 0;
    case Accuracy::CorrectlyRounded:
    case Accuracy::Relative:
      return y;
    case Accuracy::Absolute:
      return y + 1;
    case Accuracy::RelativeToArgument:
      return y + x;
    case Accuracy::ThroughLogarithm:
      return y * (1 + finiteSize(std::log(y)) / 4);
  }
  fail("there is no such accuracy");
}

// One use of an op that is not fused, and has one result.
struct Call {
  const Op& op;
  Operands in;
  ElementType type;
  // No input's elements reach it. Such arithmetic, on positions and sizes, is the same in every
  // backend, and is often rounded to an index.
  bool isFixed;

  Tensor exact() const { return evaluateOp(op, in)[0]; }
};

class NoisyInterpreter {
 public:
  NoisyInterpreter(Noise noise, uint64_t seed)
      : noise_(noise), random_(seed), overflow_(kOverflows[seed % kOverflows.size()]) {}

  Tensors run(const Graph& graph, Operands inputs) {
    std::unordered_set<const Operation*> fixed;
    const auto evaluate = [&](const Operation& operation, const Op& op, Operands operands) {
      const auto isFixed = [&](Value value) { return fixed.contains(&value.producer()); };
      if (std::all_of(operation.operands().begin(), operation.operands().end(), isFixed))
        fixed.insert(&operation);
      if (const auto* packed = std::get_if<ops::PackedProduct>(&op))
        return runPacked(*packed, operands);
      if (isFused(op)) return runUnfused(op, operands);
      const ElementType type = operation.result().element();
      if (!isRounded(type) && !operation.is(Function::Quantize)) return evaluateOp(op, operands);
      return perturb({op, operands, type, fixed.contains(&operation)});
    };
    return interpret(graph, inputs, {.evaluate = evaluate});
  }

 private:
  Tensors runUnfused(const Op& op, Operands operands) {
    Graph graph;
    for (const Tensor& operand : operands) graph.addInput("", operand.type());
    graph.addOutput("", addUnfused(graph, op, valuesOf(graph.inputs())));
    return run(graph, operands);
  }

  Tensors runPacked(const ops::PackedProduct& op, Operands given) {
    Tensors operands(given.begin(), given.end());
    if (op.mayRoundInput) operands[0] = jitterByByteSteps(given[0], roundedRunLength(op));
    if (given[0].element() != F32) return runUnfused(op, operands);
    // Unpacking one function at a time is slow, and in float32 the product's noise covers its own.
    operands[1] = expandBlocks(op, given[1], given[2], given[3]);
    operands.erase(operands.begin() + 2, operands.begin() + 4);
    return runUnfused(ops::FullyConnected{.permB = {1, 0}, .epilogue = op.epilogue}, operands);
  }

  // There is an overload of `compute` for each kind of Rounding.
  Tensors perturb(const Call& call) {
    std::vector<Extents> shapes;
    for (const Tensor& operand : call.in) shapes.push_back(operand.shape());
    const auto computeAs = [&](const auto& kind) { return Tensors{compute(kind, call)}; };
    return std::visit(computeAs, roundingOf(call.op, shapes));
  }

  static Tensors compute(rounding::Exact /*kind*/, const Call& call) {
    return evaluateOp(call.op, call.in);
  }

  Tensors compute(rounding::AsUnfused /*kind*/, const Call& call) {
    return runUnfused(call.op, call.in);
  }

  Tensor compute(rounding::Arithmetic /*kind*/, const Call& call) {
    // Whether float16 is rounded depends on what was folded.
    if (call.isFixed && call.type != F16) return call.exact();
    Tensors wide;
    for (const Tensor& operand : call.in) wide.push_back(widened(operand));
    return roundEitherWay(evaluateOp(call.op, wide)[0], call.type);
  }

  Tensor compute(rounding::Conversion /*kind*/, const Call& call) {
    return call.isFixed ? call.exact() : roundEitherWay(widened(call.in[0]), call.type);
  }

  // A kernel may multiply by the scale's reciprocal, and fold that into the sum before it, whose
  // terms may each be as large as the type's range.
  Tensor compute(rounding::Quantization /*kind*/, const Call& call) {
    if (call.isFixed) return call.exact();
    constexpr double kStepsOfTerms = 64;
    const Tensor steps = evaluateOp(ops::Apply{Function::Div}, call.in.first(2))[0];
    Tensor moved =
        jitter(steps, F32, [](int64_t /*index*/, double size) { return size + kStepsOfTerms; });
    // Clamping hides that a sum overflowed, which each may have done in either direction.
    for (float& value : moved.elements<float>()) {
      if (hasOverflowedSum_ && !std::isfinite(value)) value = draw() < 0 ? -HUGE_VALF : HUGE_VALF;
    }
    const std::array operands = {moved, Tensor::ofReals(F32, {}, std::array{1.0}), call.in[2]};
    return evaluateOp(call.op, operands)[0];
  }

  Tensor compute(const rounding::Approximation& kind, const Call& call) {
    const bool isUnary = call.in.size() == 1;
    Tensor y = jitter(call.exact(), call.type, [&](int64_t i, double size) {
      const double argument = isUnary ? finiteSize(call.in[0].at(i).real()) : 0;
      return errorScaleOf(kind.accuracy, argument, size);
    });
    // A power may be rewritten as products, which overflow elsewhere.
    if (kind.accuracy == Accuracy::ThroughLogarithm) return withoutOverflows(std::move(y), call.in);
    return y;
  }

  Tensor compute(const rounding::Sum& kind, const Call& call) {
    Tensors magnitudes(call.in.begin(), call.in.end());
    for (Tensor& operand : magnitudes) {
      if (!isFloat(operand.element())) continue;
      operand = widened(operand);
      for (double& value : operand.elements<double>()) value = finiteSize(value);
    }
    const Tensor totals = evaluateOp(call.op, magnitudes)[0];
    return sum(call.exact(), kind.terms, 0,
               [&](int64_t i) { return totals.elements<double>()[i]; });
  }

  Tensor compute(const rounding::DotProduct& kind, const Call& call) {
    const Tensors lengths = {blended(lengthsAlong(call.in[0], kind.leftAxis)),
                             blended(lengthsAlong(call.in[1], kind.rightAxis))};
    const Tensor sizes = evaluateOp(call.op, lengths)[0];
    return sum(call.exact(), call.in[0].shape()[kind.leftAxis], noise_.operandError,
               [&](int64_t i) { return sizes.elements<double>()[i]; });
  }

  // Winograd's algorithm mixes neighbouring pixels, so every patch counts as the image's largest.
  Tensor compute(const rounding::Convolution& kind, const Call& call) {
    const Tensor& x = call.in[0];
    const Tensor& weights = call.in[1];
    Tensor y = call.exact();
    if (y.size() == 0 || x.size() == 0 || weights.size() == 0) return y;
    const int64_t filters = y.shape()[1];
    const int64_t channels = weights.shape()[1];
    const int64_t terms = weights.size() / filters;
    const int64_t groups = y.shape()[0] * kind.groups;
    const Tensor filterLengths = lengthsAlong(weights.reshaped({filters, terms}), 1);
    const Tensor pixelLengths =
        lengthsAlong(x.reshaped({groups, channels, x.size() / groups / channels}), 1);
    const Tensor largestPixels =
        evaluateOp(ops::Reduce{ops::Reduction::Max, {2}}, {&pixelLengths, 1})[0];
    const int64_t area = y.size() / y.shape()[0] / filters;
    const double taps = std::sqrt(static_cast<double>(terms) / channels);
    return sum(y, terms, noise_.operandError, [&](int64_t i) {
      const int64_t plane = i / area;
      const double pixel = largestPixels.elements<double>()[plane / (filters / kind.groups)];
      return taps * pixel * filterLengths.elements<double>()[plane % filters];
    });
  }

  Tensor compute(const rounding::Softmax& kind, const Call& call) {
    const double base = 2 + drift(kind.terms);
    return jitter(call.exact(), call.type, [&](int64_t /*index*/, double y) {
      return kind.isLogarithm ? base + y : y * (base + finiteSize(std::log(y)));
    });
  }

  Tensor compute(const rounding::BackwardStable& kind, const Call& call) {
    Tensors operands(call.in.begin(), call.in.end());
    operands[0] = jitter(call.in[0], call.type, [](int64_t /*index*/, double x) { return x; });
    return jitter(evaluateOp(call.op, operands)[0], call.type,
                  [&](int64_t /*index*/, double y) { return y * (1 + drift(kind.terms)); });
  }

  // The error of a running sum whose terms have one sign, relative to that of one addition.
  static double drift(int64_t terms) { return std::sqrt(terms) / 4; }

  // Of either sign, and between a half and one in size.
  double draw() {
    const double unit = static_cast<double>(static_cast<int64_t>(random_())) * 0x1p-64;
    return unit + std::copysign(0.5, unit);
  }

  // Moves each element by its last place, and by the error of arithmetic on numbers of the size
  // `scaleOf(index, |element|)`.
  Tensor jitter(const Tensor& x, ElementType type, const auto& scaleOf) {
    const double arithmetic = noise_.slack * epsilonOf(accumulatorOf(type)) / 2;
    const double storage = epsilonOf(type);
    const double tiny = tinyOf(type);
    const double largest = largestOf(type);
    std::vector<double> values = x.toReals();
    for (int64_t i = 0; i < x.size(); ++i) {
      if (!std::isfinite(values[i])) continue;
      const double size = std::abs(values[i]);
      const double error = arithmetic * scaleOf(i, size) + storage * size + tiny;
      // A test for zero would otherwise never see one.
      const bool cancels = size < error && random_() % 4 == 0;
      values[i] = cancels ? 0 : std::clamp(values[i] + draw() * error, -largest, largest);
    }
    return Tensor::ofReals(type, x.shape(), values);
  }

  // Moves each element by up to half a step of 8 bits, whose range is that of its run in the row.
  Tensor jitterByByteSteps(const Tensor& x, int64_t run) {
    constexpr double kLeastStep = 0x1p-100;
    const int64_t depth = x.shape().back();
    const double largest = largestOf(x.element());
    std::vector<double> values = x.toReals();
    for (int64_t first = 0; first < x.size();) {
      const auto part = std::span(values).subspan(first, std::min(run, depth - first % depth));
      double range = 0;
      for (const double value : part)
        range = std::isfinite(value) ? std::max(range, std::abs(value)) : NAN;
      const double step = std::isnan(range) ? NAN : std::max(range / INT8_MAX, kLeastStep);
      for (double& value : part) value = std::clamp(value + draw() * step / 2, -largest, largest);
      first += std::ssize(part);
    }
    return Tensor::ofReals(x.element(), x.shape(), values);
  }

  // What needed no rounding stays as it is: a mask's 1 - 1 is 0 however it is fused.
  Tensor roundEitherWay(const Tensor& exact, ElementType type) {
    Tensor result(type, exact.shape());
    const double epsilon = epsilonOf(type);
    const double tiny = tinyOf(type);
    const double largest = largestOf(type);
    for (int64_t i = 0; i < result.size(); ++i) {
      const double wide = exact.elements<double>()[i];
      double value = roundScalar(type, Scalar::ofReal(wide)).real();
      const double place = epsilon * std::abs(value) + tiny;
      if (std::isinf(value) && std::isfinite(wide)) {
        value = overflow_;
      } else if (std::abs(wide - value) > std::abs(value) * epsilon * 0x1p-16) {
        value = std::clamp(value + draw() * place, -largest, largest);
      }
      result.set(i, Scalar::ofReal(value));
    }
    return result;
  }

  Tensor withoutOverflows(Tensor y, Operands in) const {
    if (isFinite(y) || !std::all_of(in.begin(), in.end(), isFinite)) return y;
    for (int64_t i = 0; i < y.size(); ++i) {
      if (std::isinf(y.at(i).real())) y.set(i, Scalar::ofReal(overflow_));
    }
    return y;
  }

  // A sum's error is relative to its terms, whose size `termsOf` gives, and not to its result.
  Tensor sum(Tensor y, int64_t terms, double operandError, const auto& termsOf) {
    const ElementType type = y.element();
    const double coarseness = operandError / (noise_.slack * epsilonOf(accumulatorOf(type)) / 2);
    const double ofTerms = 1 + 2 * coarseness / std::sqrt(std::max<int64_t>(terms, 1));
    const double ofResult = drift(terms) + coarseness;
    y = jitter(y, type, [&](int64_t i, double size) {
      return ofTerms * finiteSize(termsOf(i)) + ofResult * size;
    });
    // Whether a partial sum overflows depends on the order of its terms.
    const double nearOverflow = largestOf(accumulatorOf(type)) / 1024;
    for (int64_t i = 0; i < y.size(); ++i) {
      const double limit =
          std::isinf(y.at(i).real()) ? std::min(nearOverflow, largestOf(type) / 4) : nearOverflow;
      const bool overflows = termsOf(i) > limit;
      if (overflows) y.set(i, Scalar::ofReal(overflow_));
      hasOverflowedSum_ |= overflows;
    }
    return y;
  }

  // A rewrite or a wider register may avoid an overflow, so runs take turns with what it gives.
  // The first run has seed 1, and must give NaN: a check may stop after it, and with 0 the element
  // would count as checked although its tolerance is larger than itself.
  static constexpr std::array<double, 4> kOverflows = {-HUGE_VAL, NAN, 0, HUGE_VAL};

  Noise noise_;
  std::mt19937_64 random_;
  double overflow_;
  bool hasOverflowedSum_ = false;
};

}  // namespace

Tensors interpretWithNoise(const Graph& graph, Operands inputs, Noise noise, uint64_t seed) {
  return NoisyInterpreter(noise, seed).run(graph, inputs);
}

// float16 is computed in float32, which loses nothing.
double tinyOf(ElementType type) { return type == F16 ? 0x1p-24 : 4 / largestOf(type); }

double finiteSize(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

}  // namespace mir::checking
