#include "rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <unordered_set>

#include "example.h"
#include "mir/interpreter.h"
#include "mir/support/format.h"

namespace mir::checking {
namespace {

using enum ElementType;
using Operands = std::span<const Tensor>;

// Below this, a backend may flush to zero. float16 is computed in float32, which loses nothing.
double tinyOf(ElementType type) { return type == F16 ? 0x1p-24 : 4 / largestOf(type); }

bool isRounded(ElementType type) { return isFloat(type) && !isNarrow(type); }

double finiteSize(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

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
  const int64_t depth = std::exchange(shape[axis], 1);
  const int64_t inner = elementCount(std::span(shape).subspan(axis));
  Tensor lengths(F64, shape);
  const std::span<double> sums = lengths.elements<double>();
  const std::vector<double> values = x.toReals();
  const double* next = values.data();
  for (int64_t first = 0; first < lengths.size(); first += inner) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < inner; ++i, ++next) sums[first + i] += finiteSize(*next * *next);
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

// The functions that IEEE 754 defines to the last bit.
bool isArithmetic(Function function) {
  using enum Function;
  return function == Add || function == Sub || function == Mul || function == Div ||
         function == Sqrt || function == Mod;
}

// The size that a function's error is relative to, for y = function(x); nothing if it is exact.
// Those that level off are commonly approximated to an absolute error.
std::optional<double> errorScaleOf(Function function, double x, double y) {
  using enum Function;
  // clang-format off
  switch (function) {
    case Neg: case Abs: case Sign: case Relu: case Floor: case Ceil: case Round: case Rem:
    case Min: case Max: case Select: return std::nullopt;
    case Erf: case Tanh: case Sigmoid: case Sin: case Cos: case Expm1: case Log1p: return y + 1;
    case Gelu: case GeluTanh: case Silu: return y + x;
    case Pow: return y * (1 + finiteSize(std::log(y)) / 4);
    default: return y;
  }
  // clang-format on
}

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
      if (isFused(op)) return runUnfused(op, operands);
      if (!isRounded(operation.result().element())) return evaluateOp(op, operands);
      return Tensors{
          disturb(op, operands, operation.result().element(), fixed.contains(&operation))};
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

  // `isFixed` says that no input's elements reach the op. Such arithmetic, on positions and sizes,
  // is the same in every backend, and is often rounded to an index.
  Tensor disturb(const Op& op, Operands in, ElementType type, bool isFixed) {
    const auto exact = [&] { return evaluateOp(op, in)[0]; };
    const auto fromJitteredInput = [&](int64_t terms) {
      const Tensor x = jitter(in[0], type, [](int64_t, double size) { return size; });
      return jitter(evaluateOp(op, {&x, 1})[0], type,
                    [&](int64_t, double y) { return y * (1 + drift(terms)); });
    };
    return std::visit(
        Overloaded{
            [&](const ops::Apply& o) {
              if (!isArithmetic(o.function)) return function(o.function, in, exact());
              if (isFixed) return exact();
              Tensors wide;
              for (const Tensor& operand : in) wide.push_back(widened(operand));
              return roundAstray(evaluateOp(op, wide)[0], type);
            },
            [&](const ops::Cast&) { return isFixed ? exact() : roundAstray(widened(in[0]), type); },
            [&](const ops::FullyConnected& o) { return product(o, in, exact()); },
            [&](const ops::Conv& o) { return convolution(o, in, exact()); },
            [&](const ops::Reduce& o) {
              const Tensor y = exact();
              return reduction(op, o.kind, in, y, in[0].size() / std::max<int64_t>(y.size(), 1));
            },
            [&](const ops::Cumulative& o) {
              return reduction(op, o.kind, in, exact(), in[0].shape()[o.axis]);
            },
            [&](const ops::Scatter& o) {
              return o.reduces ? reduction(op, o.kind, in, exact(), in[1].size()) : exact();
            },
            [&](const ops::Pool& o) {
              const auto kind =
                  o.kind == ops::Pooling::Max ? ops::Reduction::Max : ops::Reduction::Sum;
              return reduction(op, kind, in, exact(), elementCount(o.kernel));
            },
            [&](const ops::Softmax& o) {
              const double base = 2 + drift(in[0].shape()[o.axis]);
              return jitter(exact(), type, [&](int64_t, double y) {
                return o.log ? base + y : y * (base + finiteSize(std::log(y)));
              });
            },
            [&](const ops::Norm&) { return fromJitteredInput(in[0].shape().back()); },
            [&](const ops::Fourier&) { return fromJitteredInput(in[0].shape().end()[-2]); },
            [&](const ops::Determinant&) { return fromJitteredInput(in[0].shape().back()); },
            [&](const auto&) { return exact(); }},
        op);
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

  // What needed no rounding stays as it is: a mask's 1 - 1 is 0 however it is fused.
  Tensor roundAstray(const Tensor& exact, ElementType type) {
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

  Tensor function(Function applied, Operands in, const Tensor& y) {
    if (!errorScaleOf(applied, 0, 0)) return y;
    const bool isUnary = in.size() == 1;
    const Tensor moved = jitter(y, y.element(), [&](int64_t i, double size) {
      return *errorScaleOf(applied, isUnary ? finiteSize(in[0].at(i).real()) : 0, size);
    });
    return applied == Function::Pow ? withoutOverflows(moved, in) : moved;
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
      if (termsOf(i) > limit) y.set(i, Scalar::ofReal(overflow_));
    }
    return y;
  }

  Tensor reduction(const Op& op, ops::Reduction kind, Operands in, const Tensor& y, int64_t terms) {
    if (kind == ops::Reduction::Min || kind == ops::Reduction::Max) return y;
    Tensors sizes(in.begin(), in.end());
    for (Tensor& operand : sizes) {
      if (!isFloat(operand.element())) continue;
      operand = widened(operand);
      for (double& value : operand.elements<double>()) value = finiteSize(value);
    }
    const Tensor total = evaluateOp(op, sizes)[0];
    return sum(y, terms, 0, [&](int64_t i) { return total.elements<double>()[i]; });
  }

  Tensor product(const ops::FullyConnected& op, Operands in, const Tensor& y) {
    const auto axisOf = [](const Tensor& x, const Axes& perm, int64_t fromEnd) {
      return perm.empty() ? std::ssize(x.shape()) - fromEnd : perm.end()[-fromEnd];
    };
    const int64_t inner = axisOf(in[0], op.permA, 1);
    const Tensors lengths = {blended(lengthsAlong(in[0], inner)),
                             blended(lengthsAlong(in[1], axisOf(in[1], op.permB, 2)))};
    const Tensor sizes = evaluateOp(op, lengths)[0];
    return sum(y, in[0].shape()[inner], noise_.operandError,
               [&](int64_t i) { return sizes.elements<double>()[i]; });
  }

  // Winograd's algorithm mixes neighbouring pixels, so every patch counts as the image's largest.
  Tensor convolution(const ops::Conv& op, Operands in, const Tensor& y) {
    if (y.size() == 0 || in[0].size() == 0 || in[1].size() == 0) return y;
    const int64_t filters = y.shape()[1];
    const int64_t channels = in[1].shape()[1];
    const int64_t terms = in[1].size() / filters;
    const int64_t groups = y.shape()[0] * op.groups;
    const Tensor weights = lengthsAlong(in[1].reshaped({filters, terms}), 1);
    const Tensor pixels =
        lengthsAlong(in[0].reshaped({groups, channels, in[0].size() / groups / channels}), 1);
    const Tensor largest = evaluateOp(ops::Reduce{ops::Reduction::Max, {2}}, {&pixels, 1})[0];
    const int64_t area = y.size() / y.shape()[0] / filters;
    const double taps = std::sqrt(static_cast<double>(terms) / channels);
    return sum(y, terms, noise_.operandError, [&](int64_t i) {
      return taps * largest.elements<double>()[i / area / (filters / op.groups)] *
             weights.elements<double>()[i / area % filters];
    });
  }

  // A rewrite or a wider register may avoid an overflow, so runs take turns with what it gives.
  static constexpr std::array<double, 4> kOverflows = {NAN, 0, HUGE_VAL, -HUGE_VAL};

  Noise noise_;
  std::mt19937_64 random_;
  double overflow_;
};

}  // namespace

double operandErrorOf(std::string_view precision) {
  if (precision.empty() || precision == "f32") return 0;
  if (precision == "bf16") return epsilonOf(BF16) / 2;
  if (precision == "f16" || precision == "tf32") return epsilonOf(F16) / 2;
  fail("there is no precision {}", quote(precision));
}

std::vector<double> realsOf(const Tensor& tensor) {
  std::vector<double> values = tensor.toReals();
  for (const Tensor& item : tensor.items()) {
    const std::vector<double> more = realsOf(item);
    values.insert(values.end(), more.begin(), more.end());
  }
  return values;
}

Spread::Spread(const Graph& graph, Operands inputs, Operands exact, Noise noise)
    : graph_(graph), inputs_(inputs), exact_(exact), noise_(noise) {
  for (const Tensor& output : exact) distances_.emplace_back(realsOf(output).size());
}

void Spread::addRun() {
  Tensors outputs;
  try {
    outputs = NoisyInterpreter(noise_, ++runs_).run(graph_, inputs_);
  } catch (const Error&) {
    return;  // The noise moved an index out of range.
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const std::vector<double> want = realsOf(exact_[k]);
    const std::vector<double> got = realsOf(outputs[k]);
    for (size_t i = 0; got.size() == want.size() && i < want.size(); ++i) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
      const double distance = std::abs(got[i] - want[i]);
      distances_[k][i] = std::isnan(distance) ? HUGE_VAL : std::max(distances_[k][i], distance);
    }
  }
}

std::optional<Comparison> findDivergence(const Graph& graph, Operands inputs, Operands got,
                                         Noise noise) {
  const Tensors want = interpret(graph, inputs);
  if (std::equal(got.begin(), got.end(), want.begin(), want.end())) return std::nullopt;
  Spread spread(graph, inputs, want, noise);
  const auto compareOutput = [&](size_t k) {
    const ElementType type = want[k].element();
    const double relative = isRounded(type) ? 2 * epsilonOf(type) : 0;
    const double tiny = isRounded(type) ? tinyOf(type) : 0;
    std::vector<double> allowed = realsOf(want[k]);
    for (size_t i = 0; i < allowed.size(); ++i)
      allowed[i] = kMargin * spread.of(k)[i] + relative * finiteSize(allowed[i]) + tiny;
    return compareWithin(got[k], want[k], allowed);
  };
  // Noise may cancel, or miss a threshold, so a few failures earn more runs than a great many do.
  constexpr int kFewestRuns = 4;
  constexpr int kMostRuns = 48;
  constexpr int64_t kGreatMany = 4096;
  int runs = 0;
  for (size_t k = 0; k < want.size(); ++k) {
    for (Comparison result = compareOutput(k); !result.agrees(); result = compareOutput(k)) {
      if (!result.mismatch.empty() ||
          runs >= (result.failures > kGreatMany ? kFewestRuns : kMostRuns))
        return result;
      spread.addRun();
      ++runs;
    }
  }
  return std::nullopt;
}

}  // namespace mir::checking
