#include "generator.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "mir/builder.h"
#include "mir/dims/logic.h"
#include "mir/error.h"
#include "mir/ir/axes.h"

namespace mir::test {
namespace {

using enum ElementType;
using enum Function;
using ops::Reduction;

// C++ leaves the order of a call's arguments open, so no call has two that draw numbers.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {
    // Most graphs are tiny. A few fill whole register tiles, and fewer still cache blocks and
    // threads.
    const int64_t draw = below(200);
    largest_ = draw < 180 ? 6 : draw < 198 ? 40 : 300;
    hasOddValues_ = oneIn(25);
    for (Bindings& sizes : sizes_) {
      for (const char* symbol : {"a", "b", "c"}) sizes.set(symbol, oneIn(12) ? 0 : number());
    }
    element_ = oneIn(5) ? pick({F16, F16, BF16, F64, I32, I64}) : F32;
  }

  RandomCase generate() && {
    while (pool_.empty()) attempt([&] { return input(randomShape(1 + below(4)), element_); });
    const size_t length = pool_.size() + 1 + below(largest_ > 40 ? 3 : 6);
    for (int tries = 0; pool_.size() < length && tries < 40; ++tries)
      attempt([&] { return (this->*pickMotif())(oneIn(4) ? pick(pool_) : pool_.back()); });
    // A value that is also an output can't be fused away.
    const std::vector<Operation*> all = graph_.operationsSince(0);
    std::vector<Value> outputs = {pool_.back()};
    std::copy_if(pool_.begin() + 1, pool_.end() - (pool_.size() > 1 ? 1 : 0),
                 std::back_inserter(outputs), [](Value value) { return value.uses().empty(); });
    if (oneIn(5)) outputs.push_back(pick(all)->result());
    for (const Value output : outputs)
      graph_.addOutput("y" + std::to_string(graph_.outputs().size()), output);
    graph_.eraseUnused();

    RandomCase result;
    for (const Bindings& sizes : sizes_) {
      std::vector<Tensor>& inputs = result.inputs.emplace_back();
      for (const NamedValue& each : graph_.inputs()) {
        const bool isSmall = isAffordable(each.value.shape());
        inputs.push_back(tensor(each.value.element(), evaluate(each.value.shape(), sizes),
                                hasOddValues_ && isSmall));
      }
    }
    result.graph = std::move(graph_);
    return result;
  }

 private:
  using Motif = Value (Generator::*)(Value);

  Motif pickMotif() {
    using G = Generator;
    return pick<Motif>({&G::unary,    &G::unary,      &G::binary,      &G::binary,    &G::scale,
                        &G::scale,    &G::permute,    &G::permute,     &G::regroup,   &G::regroup,
                        &G::repeat,   &G::cut,        &G::join,        &G::index,     &G::fold,
                        &G::choose,   &G::convert,    &G::multiply,    &G::multiply,  &G::multiply,
                        &G::linear,   &G::linear,     &G::projections, &G::quantised, &G::softmax,
                        &G::norm,     &G::activation, &G::rotary,      &G::attention, &G::attention,
                        &G::convolve, &G::convolve,   &G::pool});
  }

  // A motif that doesn't suit its operand throws, and what it added is dropped.
  void attempt(const auto& motif) {
    const size_t first = graph_.nextId();
    try {
      const Value value = motif();
      const std::vector<Operation*> added = graph_.operationsSince(first);
      for (const Operation* operation : added) {
        Shape work = operation->result().shape();
        need(isAffordable(work, operation->as<ops::Constant>() != nullptr ? kWeightsFactor : 1));
        if (operation->as<ops::FullyConnected>() != nullptr)
          work.push_back(operation->operand(0).extent(-1));
        if (operation->as<ops::Conv>() != nullptr)
          work.push_back(product(std::span(operation->operand(1).shape()).subspan(1)));
        need(isAffordable(work, 200));
      }
      if (!added.empty()) pool_.push_back(value);
    } catch (const Error&) {
      const std::vector<Operation*> added = graph_.operationsSince(first);
      for (auto each = added.rbegin(); each != added.rend(); ++each) {
        if ((*each)->as<ops::Input>() == nullptr) graph_.erase(**each);
      }
    }
  }

  static void need(bool condition) {
    if (!condition) throw Error("unsuitable");
  }

  bool isAffordable(const Shape& shape, int64_t factor = 1) const {
    const int64_t most = factor * (largest_ > 40 ? 100'000 : largest_ > 6 ? 12'000 : 1'000);
    return std::all_of(sizes_.begin(), sizes_.end(), [&](const Bindings& sizes) {
      return product(shape).evaluate(sizes) <= most;
    });
  }

  // Numbers

  int64_t below(size_t count) { return static_cast<int64_t>(random_() % count); }
  bool oneIn(int count) { return below(count) == 0; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // Kernels change their ways at multiples of a vector.
  int64_t number() {
    if (largest_ <= 6 || oneIn(3)) return 1 + below(6);
    const int64_t size = 1 + below(oneIn(6) ? 8 * largest_ : largest_);
    return oneIn(2) ? size : (size + 15) / 16 * 16 + pick({0, 0, 1, -1});
  }

  Dim extent() {
    if (oneIn(3)) return Dim::symbol(pick({"a", "b", "c"}));
    return oneIn(60) ? 0 : number();
  }

  Shape randomShape(int64_t rank) {
    Shape shape(rank);
    for (Dim& each : shape) each = extent();
    return shape;
  }

  Axes permutation(int64_t rank) {
    Axes perm = identityPermutation(rank);
    for (int64_t i = rank; i > 1; --i) std::swap(perm[i - 1], perm[below(i)]);
    return perm;
  }

  int64_t axisOf(Value x) {
    need(x.rank() > 0);
    return oneIn(2) ? x.rank() - 1 : below(x.rank());
  }

  Tensor tensor(ElementType element, const Extents& shape, bool hasOddValues = false) {
    Tensor result(element, shape);
    for (int64_t i = 0; i < result.size(); ++i) {
      const double real = hasOddValues && oneIn(12)
                              ? pick<double>({NAN, INFINITY, -INFINITY, 0, 0, 30, -30})
                              : static_cast<double>(random_() >> 11) * 0x1p-52 - 1;
      const int64_t integer = element == Bool         ? below(2)
                              : bytesOf(element) == 1 ? below(256)
                                                      : below(15) - 7;
      result.set(i, isFloat(element) ? Scalar::ofReal(real) : Scalar::ofInteger(integer));
    }
    return result;
  }

  // Operands

  // An extent that is a formula can only be had by broadcasting.
  Value input(const Shape& shape, ElementType element) {
    Shape plain = shape;
    for (Dim& each : plain) each = each.isConstant() || each.symbolName() ? each : 1;
    need(isAffordable(plain));
    return broadcastTo(
        graph_.addInput("x" + std::to_string(graph_.inputs().size()), {element, plain}), shape);
  }

  Value weight(const Shape& shape, ElementType element) {
    const std::optional<Extents> known = staticExtents(shape);
    need(isAffordable(shape, kWeightsFactor));
    return known ? constant(graph_, tensor(element, *known)) : input(shape, element);
  }

  // A value that is there already, or a new one, perhaps behind a view.
  Value operand(Shape shape, ElementType element) {
    for (const Value value : pool_) {
      if (value.type() == Type{element, shape} && oneIn(3)) return value;
    }
    if (shape.size() > 1 && oneIn(4)) {
      const Axes perm = permutation(std::ssize(shape));
      return transpose(operand(permuted(shape, perm), element), inverse(perm));
    }
    if (!shape.empty() && shape.back().isConstant() && oneIn(10)) {
      const Dim length = std::exchange(shape.back(), shape.back() * 2 + 1);
      return slice(weightOrInput(shape, element), std::ssize(shape) - 1, 1, length, 1 + below(2));
    }
    return weightOrInput(shape, element);
  }

  Value weightOrInput(const Shape& shape, ElementType element) {
    return oneIn(2) ? weight(shape, element) : input(shape, element);
  }

  // One that broadcasts to `shape`, or now and then beyond it.
  Shape broadcastable(Shape shape) {
    if (oneIn(3)) return shape;
    shape.erase(shape.begin(), shape.begin() + below(shape.size() + 1));
    for (Dim& each : shape) each = each == 1 && oneIn(4) ? extent() : oneIn(3) ? 1 : each;
    return shape;
  }

  Value partner(Value x) { return operand(broadcastable(x.shape()), x.element()); }
  Value commuted(Function function, Value a, Value b) {
    return oneIn(2) ? apply(function, {a, b}) : apply(function, {b, a});
  }
  double nearly(double value) { return oneIn(8) ? value * pick({1.01, -1.0, 1.001}) : value; }
  Value sometimes(Motif motif, Value x) { return oneIn(2) ? (this->*motif)(x) : x; }
  static Value real(Value x) { return isFloat(x.element()) ? x : cast(x, F32); }

  // Motifs

  Value unary(Value x) {
    if (!isFloat(x.element())) return apply(pick({Neg, Abs, Sign, Relu, Not}), {x});
    if (oneIn(6)) return apply(pick({Sqrt, Log, Log1p}), {apply(Abs, {x}) + 0.125});
    if (oneIn(8)) return apply(Pow, {x, scalarLike(x, pick({2.0, 3.0, 1.0, 0.0, 4.0}))});
    if (oneIn(4))
      return apply(pick({Sign, Floor, Ceil, Round, Expm1, Sin, Cos, Atan, Asinh, Sqrt}), {x});
    return apply(pick({Neg, Abs, Relu, Relu, Exp, Tanh, Erf, Sigmoid, Silu, Gelu, GeluTanh}), {x});
  }

  Value binary(Value x) {
    const Value other = oneIn(8) ? x : partner(x);
    if (oneIn(8))
      return apply(isFloat(x.element()) ? Div : pick({Div, Mod, Rem, And, Xor}),
                   {x, apply(Abs, {other}) + 1});
    const Function function = pick({Add, Add, Add, Sub, Mul, Mul, Min, Max});
    return commuted(function, x, other);
  }

  Value scale(Value x) {
    const double factor =
        oneIn(8) ? pick({0.0, 1.0, 1e-3, 1e3}) : pick({2.0, -1.0, 3.0, 0.125, -0.7, 1.5});
    const Value by = withRank(scalarLike(x, factor), oneIn(6) ? below(x.rank() + 2) : 0);
    return factor != 0 && oneIn(3) ? x / by : commuted(Mul, x, by);
  }

  Value permute(Value x) {
    return oneIn(2) ? transposeMatrices(x) : transpose(x, permutation(x.rank()));
  }

  Value regroup(Value x) {
    if (x.rank() < 5 && oneIn(3)) return unsqueeze(x, below(x.rank() + 1));
    const int64_t axis = axisOf(x);
    Shape shape = x.shape();
    const int64_t factor = pick({2, 3, 4});
    if (const auto quotient = exactQuotient(shape[axis], factor); quotient && x.rank() < 5) {
      shape[axis] = *quotient;
      shape.insert(shape.begin() + axis + below(2), factor);
    } else {
      need(axis > 0);
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    }
    return reshape(x, shape);
  }

  // Each symbol must be an extent of an input.
  Dim knownExtent() {
    Dim chosen = extent();
    if (chosen.symbolName()) input({chosen}, F32);
    return chosen;
  }

  Value repeat(Value x) {
    need(x.rank() < 5);
    const int64_t axis = below(x.rank() + 1);
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, knownExtent());
    return broadcastTo(unsqueeze(x, axis), shape);
  }

  Value cut(Value x) {
    const int64_t axis = axisOf(x);
    const Dim& whole = x.extent(axis);
    if (oneIn(4)) return slice(x, axis, whole - 1, whole, -1);
    const Dim start = min(whole, below(3));
    const int64_t step = 1 + below(3);
    return slice(x, axis, start, ceilDiv(whole - start, step), step);
  }

  Value join(Value x) {
    const int64_t axis = axisOf(x);
    std::vector<Value> parts = {x};
    for (int64_t count = 1 + below(2); count > 0; --count) {
      Shape shape = x.shape();
      if (oneIn(2)) shape[axis] = extent();
      const Value part = operand(shape, x.element());
      parts.insert(parts.begin() + below(parts.size() + 1), part);
    }
    return concat(parts, axis);
  }

  Value index(Value x) {
    const int64_t axis = axisOf(x);
    const Dim& whole = x.extent(axis);
    need(provablyAtMost(1, whole));
    const Shape shape = randomShape(below(x.rank() < 4 ? 3 : 2));
    const Value positions = apply(pick({Mod, Rem}), {operand(shape, I64), dimValue(graph_, whole)});
    const Value gathered = gather(x, {positions}, axis);
    if (!oneIn(3)) return gathered;
    const Value updates = operand(gathered.shape(), x.element());
    return graph_.add(ops::Scatter{axis, oneIn(2), pick({Reduction::Sum, Reduction::Max})},
                      {x, updates, positions});
  }

  Value fold(Value x) {
    Axes axes = {axisOf(x)};
    if (oneIn(6)) return graph_.add(ops::Cumulative{Reduction::Sum, axes[0]}, {x});
    if (oneIn(10)) return graph_.add(ops::TopK{min(x.extent(-1), 1 + below(2)), oneIn(2)}, {x});
    if (const int64_t other = below(x.rank()); other != axes[0] && oneIn(2)) axes.push_back(other);
    using enum Reduction;
    const Value folded = reduce(pick({Sum, Sum, Mean, Mean, Max, Min, Product}), x, axes);
    return oneIn(3) ? x - folded : oneIn(2) ? squeeze(folded, axes[0]) : folded;
  }

  Value choose(Value x) {
    const Function relation = pick({Less, LessOrEqual, Equal});
    const Value condition =
        oneIn(2) ? operand(broadcastable(x.shape()), Bool) : apply(relation, {x, partner(x)});
    return select(condition, x, oneIn(2) ? scalarLike(x, 0) : partner(x));
  }

  Value convert(Value x) {
    const Value other = cast(x, pick({F32, F32, F16, BF16, F64, I32, I64, Bool}));
    return other.element() == Bool || oneIn(2) ? cast(other, x.element()) : other;
  }

  Value multiply(Value x) {
    need(x.rank() >= 2);
    const bool isLeft = !oneIn(4);
    Shape shape = broadcastable({x.shape().begin(), x.shape().end() - 2});
    shape.push_back(isLeft ? x.extent(-1) : extent());
    shape.push_back(isLeft ? extent() : x.extent(-2));
    const Value own = oneIn(4) ? scale(x) : x;
    const Value other =
        sometimes(&Generator::scale, oneIn(8) ? transposeMatrices(x) : operand(shape, x.element()));
    const Value y = isLeft ? fullyConnected(own, other) : fullyConnected(other, own);
    return oneIn(2) ? y : sometimes(&Generator::permute, sometimes(&Generator::scale, y));
  }

  Value affine(Value x, int64_t width) {
    need(x.rank() >= 2);
    const Value weights = oneIn(2) ? weight({x.extent(-1), width}, x.element())
                                   : transposeMatrices(weight({width, x.extent(-1)}, x.element()));
    const Value y = fullyConnected(x, weights);
    return oneIn(4) ? y : commuted(Add, y, weight({width}, x.element()));
  }

  Value linear(Value x) {
    const Value y = affine(x, oneIn(3) ? x.extent(-1).constant().value_or(1) : number());
    return sometimes(&Generator::binary,
                     sometimes(oneIn(3) ? &Generator::activation : &Generator::unary, y));
  }

  Value projections(Value x) {
    const int64_t width = number();
    const Value gate = sometimes(&Generator::activation, affine(x, width));
    const Value up = affine(x, width);
    return oneIn(2) ? gate * up : concat({gate * up, affine(x, number())}, x.rank() - 1);
  }

  // A dynamically quantised layer: bytes times bytes, less their zero points, and then scaled.
  Value quantised(Value x) {
    need(x.rank() >= 2);
    x = real(x);
    const Value rounded = apply(Round, {x * 50 + 128});
    const Value bytes =
        oneIn(2) ? cast(minimum(maximum(rounded, scalarLike(x, 0)), scalarLike(x, 255)), U8)
                 : operand(x.shape(), pick({U8, I8}));
    const Dim width = number();
    const Value weights = weight({x.extent(-1), width}, pick({I8, I8, U8}));
    Value sums = fullyConnected(bytes, weights);
    if (oneIn(2))
      sums = sums - cast(input({}, U8), I32) * reduce(Reduction::Sum, cast(weights, I32), {0});
    return oneIn(4)
               ? sums
               : sometimes(&Generator::binary, cast(sums, F32) * (weight({width}, F32) / 4096));
  }

  Value softmax(Value x) { return graph_.add(ops::Softmax{axisOf(x), oneIn(4)}, {real(x)}); }

  Value norm(Value x) {
    need(x.rank() > 0);
    const ElementType element = real(x).element();
    x = oneIn(4) ? cast(x, F32) : real(x);
    const auto mean = [&](Value of) {
      return reduce(Reduction::Mean, of, {oneIn(12) ? 0 : x.rank() - 1});
    };
    const Value centred = oneIn(3) ? x : x - mean(x);
    const Value squared = oneIn(12) ? x : centred;
    const Value variance =
        mean(oneIn(2) ? squared * squared : apply(Pow, {squared, scalarLike(x, 2)}));
    const double epsilon = pick({1e-5, 1e-3, 0.25});
    const Value spread =
        oneIn(12) ? apply(Sqrt, {variance}) + epsilon : apply(Sqrt, {variance + epsilon});
    Value y = cast(oneIn(2) ? centred / spread : commuted(Mul, centred, scalarLike(x, 1) / spread),
                   element);
    if (!oneIn(4)) y = commuted(Mul, y, weight({x.extent(-1)}, element));
    return oneIn(2) ? y : y + weight({x.extent(-1)}, element);
  }

  Value activation(Value x) {
    x = real(x);
    const Value same = oneIn(10) ? operand(x.shape(), x.element()) : x;
    if (oneIn(3)) return commuted(Mul, same, apply(Sigmoid, {scaled(x, nearly(1))}));
    Value curve;
    if (oneIn(2)) {
      curve = apply(Erf, {x / nearly(std::numbers::sqrt2)});
    } else {
      const Value cube = oneIn(2) ? x * x * x : apply(Pow, {x, scalarLike(x, 3)});
      const Value inner = x + cube * nearly(0.044715);
      curve = apply(Tanh, {inner * nearly(std::sqrt(2 / std::numbers::pi))});
    }
    curve = curve + nearly(1);
    const double half = nearly(0.5);
    return oneIn(2) ? same * half * curve : oneIn(2) ? same * curve * half : same * (curve * half);
  }

  Value rotary(Value x) {
    need(x.rank() > 0);
    const int64_t axis = x.rank() - 1;
    const Dim half = floorDiv(x.extent(axis), 2);
    const Value low = slice(x, axis, 0, half);
    const Value high = slice(x, axis, half, x.extent(axis) - half);
    const Value turned = oneIn(6) ? concat({high, apply(Neg, {low})}, axis)
                                  : concat({apply(Neg, {high}), low}, axis);
    const Value straight = x * partner(x);
    return straight + turned * partner(x);
  }

  Value masked(Value scores) {
    if (oneIn(3)) return commuted(Add, scores, partner(scores));
    const Value allowed = oneIn(2)
                              ? operand(broadcastable(scores.shape()), Bool)
                              : apply(LessOrEqual, {iota(graph_, scores.extent(-1)),
                                                    unsqueeze(iota(graph_, scores.extent(-2)), 1)});
    const Value never =
        scalarLike(scores, pick<double>({-INFINITY, -largestOf(scores.element()), -1e4}));
    return oneIn(2) ? select(allowed, scores, never)
                    : scores + select(allowed, scalarLike(scores, 0), never);
  }

  Value attention(Value x) {
    need(x.rank() >= 2);
    x = real(x);
    const Dim length = oneIn(2) ? x.extent(-2) : extent();
    const auto heads = x.rank() == 4 && oneIn(2) ? exactQuotient(x.extent(1), 2) : std::nullopt;
    const auto keysOrValues = [&](const Dim& width) {
      if (!heads) {
        Shape shape(x.shape().begin(), x.shape().end() - 2);
        if (oneIn(4)) shape = broadcastable(shape);
        shape.insert(shape.end(), {length, width});
        return operand(shape, x.element());
      }
      const Value shared = unsqueeze(operand({x.extent(0), *heads, length, width}, x.element()), 2);
      return reshape(broadcastTo(shared, {x.extent(0), *heads, 2, length, width}),
                     {x.extent(0), x.extent(1), length, width});
    };
    const Value keys = transposeMatrices(keysOrValues(x.extent(-1)));
    Value scores = sometimes(&Generator::scale, fullyConnected(oneIn(4) ? scale(x) : x, keys));
    scores = sometimes(&Generator::masked, scores);
    if (oneIn(3)) scores = cast(scores, F32);
    Value weights =
        graph_.add(ops::Softmax{scores.rank() - (oneIn(12) ? 2 : 1), oneIn(20)}, {scores});
    if (oneIn(4))
      weights = select(apply(IsNaN, {weights}), scalarLike(weights, oneIn(8) ? 1 : 0), weights);
    const Value y = fullyConnected(cast(weights, x.element()),
                                   keysOrValues(oneIn(2) ? x.extent(-1) : extent()));
    return y.rank() == 4 && oneIn(2) ? transpose(y, {0, 2, 1, 3}) : y;
  }

  // An image for a window to slide over.
  Value image(Value x) {
    if (x.rank() >= 3 && x.extent(1).isConstant() && provablyAtMost(1, x.extent(1))) return real(x);
    Shape shape = {oneIn(2) ? 1 : extent(), number()};
    for (int64_t rank = pick({1, 2, 2, 2}); rank > 0; --rank)
      shape.push_back(oneIn(2) ? extent() : 3 + below(largest_ / 8 + 6));
    return input(shape, real(x).element());
  }

  // Half are the plain windows that have kernels of their own. Every window fits.
  ops::Window window(Value x, Extents& kernel) {
    const bool isPlain = oneIn(2);
    const int64_t size = pick({1, 3, 3});
    ops::Window result;
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      kernel.push_back(isPlain ? size : 1 + below(4));
      result.strides.push_back(isPlain ? 1 : 1 + below(3));
      result.dilations.push_back(isPlain || !oneIn(4) ? 1 : 2);
      const int64_t reach = (kernel.back() - 1) * result.dilations.back();
      const int64_t before = isPlain ? size / 2 : below(reach + 1);
      const int64_t after = isPlain ? size / 2 : below(reach + 1);
      const bool fits = provablyAtMost(reach + 1, x.extent(axis) + before + after);
      result.padsBefore.emplace_back(before);
      result.padsAfter.emplace_back(fits ? after : reach - before);
    }
    return result;
  }

  // A layer of a real network: with enough channels for Winograd's algorithm to pay, or with more
  // filters than one block of a product holds.
  Value convolveWidely(ElementType element) {
    const bool isDeep = oneIn(2);
    const auto side = [&] {
      return oneIn(isDeep ? 2 : 6) ? Dim::symbol(pick({"a", "b"}))
                                   : Dim((isDeep ? 12 : 3) + below(largest_ / 16 + 4));
    };
    const int64_t channels = (isDeep ? 20 : 1) + below(20);
    const int64_t filters = isDeep ? 20 + below(30) : 100 + below(200);
    const Value x =
        sometimes(&Generator::unary, input({1 + below(2), channels, side(), side()}, element));
    const int64_t stride = isDeep ? 1 : 1 + below(2);
    const int64_t size = isDeep ? 3 : pick({1, 3});
    const ops::Window slide = {
        {stride, stride}, {1, 1}, {below(size), size / 2}, {size / 2, below(size)}};
    const Value y =
        graph_.add(ops::Conv{slide}, {x, weight({filters, channels, size, size}, element)});
    return sometimes(&Generator::binary,
                     sometimes(&Generator::unary, sometimes(&Generator::binary, y)));
  }

  Value convolve(Value x) {
    if (largest_ > 6 && oneIn(3)) return convolveWidely(real(x).element());
    x = image(x);
    if (oneIn(6)) {
      const int64_t axis = 2 + below(x.rank() - 2);
      Shape margin = x.shape();
      margin[axis] = 1;
      const Value pad = broadcastTo(scalarLike(x, oneIn(4) ? 1 : 0), margin);
      x = oneIn(2) ? concat({pad, x, pad}, axis) : concat({x, pad}, axis);
    }
    const int64_t channels = *x.extent(1).constant();
    const int64_t groups = oneIn(4) ? channels : channels % 2 == 0 && oneIn(5) ? 2 : 1;
    const int64_t filters = groups * (groups == channels ? pick({1, 1, 2}) : number());
    Extents kernel;
    const ops::Window slide = window(x, kernel);
    Shape shape = {filters, channels / groups};
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    Value y = graph_.add(ops::Conv{slide, groups},
                         {x, oneIn(8) ? operand(shape, x.element()) : weight(shape, x.element())});
    for (int64_t count = below(4); count > 0; --count) {
      const Value each = alongAxis(weight({filters}, x.element()), 1, x.rank());
      y = oneIn(4) ? y / (each + 2) : commuted(pick({Add, Add, Sub, Mul}), y, each);
    }
    return sometimes(&Generator::unary, oneIn(4) ? binary(y) : y);
  }

  Value pool(Value x) {
    x = image(x);
    using enum ops::Pooling;
    ops::Pool op = {pick({Max, Max, Sum, Mean, PaddedMean})};
    const ops::Window& slide = op.window = window(x, op.kernel);
    for (size_t i = 0; i < op.kernel.size(); ++i) {
      const Dim room = x.shape()[i + 2] + slide.padsBefore[i] + slide.padsAfter[i] -
                       (op.kernel[i] - 1) * slide.dilations[i] - 1;
      op.extents.push_back(floorDiv(room, slide.strides[i]) + 1);
    }
    return graph_.add(op, {x});
  }

  static constexpr int64_t kWeightsFactor = 5;

  std::mt19937_64 random_;
  int64_t largest_ = 0;
  bool hasOddValues_ = false;
  ElementType element_ = F32;
  std::array<Bindings, 2> sizes_;
  Graph graph_;
  std::vector<Value> pool_;
};

}  // namespace

RandomCase randomCase(uint64_t seed) { return Generator(seed).generate(); }

}  // namespace mir::test
