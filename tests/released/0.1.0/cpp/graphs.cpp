// The core library and the interpreter: dimensions, tensors, graphs, passes, and the file forms.

#include <mir/binary.h>
#include <mir/builder.h>
#include <mir/compare.h>
#include <mir/dim.h>
#include <mir/dot.h>
#include <mir/element_type.h>
#include <mir/evaluator.h>
#include <mir/formula.h>
#include <mir/graph.h>
#include <mir/interpreter.h>
#include <mir/ops.h>
#include <mir/passes.h>
#include <mir/text.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <initializer_list>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <string_view>
#include <utility>
#include <variant>

#include "check.h"

namespace app {

constexpr ElementType kF32 = ElementType::F32;
constexpr ElementType kI64 = ElementType::I64;

Bindings bindingOf(const char* symbol, int64_t value) {
  Bindings bindings;
  bindings.set(symbol, value);
  return bindings;
}

std::string contentsOf(const char* path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

// Dimensions

CASE(bindingsAreAMapFromNames) {
  Bindings bindings;
  CHECK(bindings.begin() == bindings.end());
  bindings.set("batch", 1);
  bindings.set(std::string("sequence"), 7);
  bindings.set(std::string_view("batch"), 2);
  const std::optional<int64_t> batch = bindings.find("batch");
  CHECK(batch == 2);
  CHECK(!bindings.find("height").has_value());

  const std::map<std::string, int64_t> want = {{"batch", 2}, {"sequence", 7}};
  std::map<std::string, int64_t> unpacked;
  for (const auto& [name, value] : bindings) unpacked[name] = value;
  CHECK(unpacked == want);
  CHECK(std::map<std::string, int64_t>(bindings.begin(), bindings.end()) == want);
  CHECK(std::distance(bindings.begin(), bindings.end()) == 2);
  for (const std::pair<std::string, int64_t>& entry : bindings)
    CHECK(want.at(entry.first) == entry.second);

  const auto isSequence = [](const auto& entry) { return entry.first == "sequence"; };
  const auto found = std::find_if(bindings.begin(), bindings.end(), isSequence);
  const std::string& name = found->first;
  CHECK(name + "!" == "sequence!");
  CHECK(*found->first.c_str() == 's');
  CHECK(found->second == 7);

  Bindings rebuilt;
  for (const auto& entry : bindings) rebuilt.set(entry.first, entry.second);
  CHECK(rebuilt == bindings);
  Bindings copy = bindings;
  copy.set("batch", 3);
  CHECK(copy != bindings);
  CHECK(bindings.find("batch") == 2);
  copy.clear();
  CHECK(copy == Bindings());
}

CASE(dimsAreSymbolicIntegers) {
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
  const Dim six = 6;
  CHECK(six.isConstant() && six.constant() == 6 && six.estimate() == 6);
  CHECK(Dim() == 0);
  CHECK(!n.isConstant() && !n.constant());
  CHECK(n.symbolName() == "n" && !(n + 1).symbolName());
  CHECK((n + 1) * (n - 1) == n * n - 1);
  CHECK(-n + n == 0);
  CHECK(n != m);
  CHECK(n.toString() == "n");

  const Bindings seven = bindingOf("n", 7);
  CHECK(floorDiv(n, 2).evaluate(seven) == 3);
  CHECK(floorDiv(-n, 2).evaluate(seven) == -4);
  CHECK(ceilDiv(n, 2).evaluate(seven) == 4);
  CHECK(mir::min(n, 5).evaluate(seven) == 5);
  CHECK(mir::max(n, 5).evaluate(seven) == 7);
  CHECK((n * m).substitute(seven) == 7 * m);
  CHECK(n.isBoundBy(seven) && !(n + m).isBoundBy(seven));
  CHECK_REFUSED(m.evaluate(seven));
  CHECK(provablyAtMost(n, n + m) && !provablyAtMost(n, m));
  CHECK(provablyDifferent(n, n + 1) && !provablyDifferent(n, m));

  std::set<std::string> symbols;
  (n * m + 2).collectSymbols(symbols);
  CHECK(symbols == std::set<std::string>{"m", "n"});

  const Shape shape = {n, 3};
  CHECK(mir::product(shape) == 3 * n);
  CHECK(mir::toString(shape) == "[n, 3]");
  CHECK(mir::evaluate(shape, seven) == Extents{7, 3});
  CHECK(!staticExtents(shape));
  CHECK(staticExtents(Shape{2, 3}) == Extents{2, 3});
}

// Elements and tensors

struct ElementRow {
  ElementType type;
  const char* name;
  size_t bytes;
  int bits;
};

const std::vector<ElementRow> kElementRows = {
    {ElementType::F16, "f16", 2, 16},
    {ElementType::BF16, "bf16", 2, 16},
    {ElementType::F32, "f32", 4, 32},
    {ElementType::F64, "f64", 8, 64},
    {ElementType::I8, "i8", 1, 8},
    {ElementType::I16, "i16", 2, 16},
    {ElementType::I32, "i32", 4, 32},
    {ElementType::I64, "i64", 8, 64},
    {ElementType::U8, "u8", 1, 8},
    {ElementType::U16, "u16", 2, 16},
    {ElementType::U32, "u32", 4, 32},
    {ElementType::U64, "u64", 8, 64},
    {ElementType::F8E4M3FN, "f8e4m3fn", 1, 8},
    {ElementType::F8E4M3FNUZ, "f8e4m3fnuz", 1, 8},
    {ElementType::F8E5M2, "f8e5m2", 1, 8},
    {ElementType::F8E5M2FNUZ, "f8e5m2fnuz", 1, 8},
    {ElementType::F8E8M0, "f8e8m0", 1, 8},
    {ElementType::F6E2M3, "f6e2m3", 1, 6},
    {ElementType::F6E3M2, "f6e3m2", 1, 6},
    {ElementType::F4E2M1, "f4e2m1", 1, 4},
    {ElementType::I4, "i4", 1, 4},
    {ElementType::U4, "u4", 1, 4},
    {ElementType::I2, "i2", 1, 2},
    {ElementType::U2, "u2", 1, 2},
};

CASE(elementTypesHaveNamesAndSizes) {
  for (const ElementRow& row : kElementRows) {
    CHECK(nameOf(row.type) == row.name);
    CHECK(elementTypeNamed(row.name) == row.type);
    CHECK(bytesOf(row.type) == row.bytes);
    CHECK(bitsOf(row.type) == row.bits);
    CHECK(isSigned(row.type) == (row.name[0] == 'i'));
    CHECK(isUnsigned(row.type) == (row.name[0] == 'u'));
    CHECK(isFloat(row.type) != isInteger(row.type));
  }
  CHECK(nameOf(ElementType::Bool) == "bool" && bytesOf(ElementType::Bool) == 1);
  CHECK(!elementTypeNamed("no such type"));
  CHECK(isNarrow(ElementType::I4) && !isNarrow(ElementType::I8));
  CHECK(accumulatorOf(ElementType::F16) == kF32);
  CHECK(epsilonOf(ElementType::BF16) == 1.0 / 128);
  CHECK(largestOf(ElementType::F16) == 65504);
}

CASE(elementsLieBytesOfApart) {
  for (const ElementRow& row : kElementRows) {
    const bool isReal = isFloat(row.type);
    const int64_t otherInteger = isSigned(row.type) ? -2 : 3;
    const Scalar one = isReal ? Scalar::ofReal(1) : Scalar::ofInteger(1);
    const Scalar other = isReal ? Scalar::ofReal(0.5) : Scalar::ofInteger(otherInteger);

    Tensor tensor(row.type, {3});
    CHECK(tensor.byteSize() == 3 * row.bytes);
    storeScalar(row.type, tensor.data() + bytesOf(row.type), one);
    tensor.set(2, other);
    CHECK(tensor.at(1) == one);
    CHECK(loadScalar(row.type, tensor.data() + 2 * bytesOf(row.type)) == other);
  }
}

CASE(scalarsRoundAndWrap) {
  CHECK(roundScalar(ElementType::F16, Scalar::ofReal(2049)).real() == 2048);
  CHECK(roundScalar(ElementType::U8, Scalar::ofInteger(257)).integer() == 1);
  CHECK(castScalar(Scalar::ofReal(-2.75), kF32, ElementType::I32).integer() == -2);
  CHECK(Scalar::ofReal(0.0) != Scalar::ofReal(-0.0));
  CHECK(Scalar().integer() == 0);
  const Tensor half = Tensor::ofReals(ElementType::F16, {}, std::array{1.0});
  CHECK(half.elements<uint16_t>()[0] == 0x3C00);
}

CASE(tensorsShareTheirElements) {
  Tensor tensor(kF32, {2, 3});
  CHECK(tensor.element() == kF32 && tensor.size() == 6 && tensor.byteSize() == 24);
  CHECK(tensor.type() == Type{kF32, {2, 3}});
  CHECK(tensor.type().rank() == 2 && tensor.type().toString() == "f32[2, 3]");
  CHECK(tensor.toReals() == Reals(6, 0));
  CHECK(!tensor.isOnDevice() && tensor.container() == Container::None);

  const Tensor shared = tensor;
  const Tensor flat = tensor.reshaped({6});
  const Tensor own = tensor.clone();
  const std::span<float> elements = tensor.elements<float>();
  elements[4] = 2.5F;
  CHECK(shared.at(4).real() == 2.5 && flat.elements<float>()[4] == 2.5F);
  CHECK(shared == tensor && own != tensor && flat != tensor);
  CHECK(Tensor().size() == 0);
  CHECK(i64Tensor({2}, {-1, 1LL << 60}).toIntegers() == Integers{-1, 1LL << 60});
  CHECK(elementCount(Extents{2, 3, 4}) == 24);
  CHECK(kMaxRank >= 12);
  CHECK_REFUSED(Tensor(kF32, {-1}));
}

CASE(tensorsBorrowMemory) {
  auto owner = std::make_shared<std::vector<int32_t>>(4, 9);
  const std::weak_ptr<std::vector<int32_t>> watched = owner;
  const Tensor borrowed = Tensor::borrow(ElementType::I32, {2, 2}, owner->data(), owner);
  CHECK(borrowed.elements<int32_t>().data() == owner->data());
  owner.reset();
  CHECK(!watched.expired());
  CHECK(borrowed.toIntegers() == Integers(4, 9));
}

CASE(tensorsHoldContainers) {
  const Tensors items = {f32Tensor({1}, {1}), f32Tensor({2}, {2, 3})};
  const Tensor list = Tensor::holding(Container::Sequence, kF32, items);
  CHECK(list.items().size() == 2 && list.items()[1] == items[1]);
  CHECK(list.type() == Type{kF32, {}, Container::Sequence});
  CHECK(list.type().toString() == "sequence<f32>");
  CHECK(Tensor::holding(Container::Optional, kF32, {}).items().empty());
  CHECK(Tensor::holding(Container::OptionalSequence, kF32, {list}).items()[0] == list);
}

CASE(comparisonsFindTheWorstElement) {
  const Tensor want = f32Tensor({2, 2}, {1, 2, 4, 8});
  const Tensor got = f32Tensor({2, 2}, {1, 2, 5, 8});
  const Comparison comparison = compare(got, want);
  CHECK(!comparison.agrees() && comparison.mismatch.empty() && !comparison.toString().empty());
  CHECK(comparison.elements == 4 && comparison.failures == 1);

  const Comparison::Element& worst = comparison.worst;
  CHECK(worst.position == Extents{1, 0} && worst.item == -1 && worst.type == kF32);
  CHECK(worst.got.real() == 5 && worst.want.real() == 4);
  CHECK(worst.absolute == 1 && worst.relative == 0.25 && worst.ulps > 1 && worst.share > 1);

  CHECK(compare(got, want, Tolerance{0.3, 0}).agrees());
  CHECK(!compare(got, want, {.relative = 0, .absolute = 0.3}).agrees());
  CHECK(compareWithin(got, want, Reals{0, 0, 2, 0}).agrees());
  CHECK(!compare(got.reshaped({4}), want).mismatch.empty());
}

CASE(errorsTakeContext) {
  Error error("the cause");
  error.addContext("here");
  const std::exception& base = error;
  CHECK(std::string(base.what()) == "here: the cause");
}

// Formulas and operations

CASE(functionsHaveNamesAndArities) {
  using F = Function;
  const auto namesOf = [](std::initializer_list<Function> functions, size_t arity) {
    std::string names;
    for (const Function function : functions) {
      CHECK(arityOf(function) == arity);
      names += nameOf(function);
    }
    return names;
  };
  CHECK(namesOf({F::Neg, F::Abs, F::Sign, F::Relu, F::Floor, F::Ceil, F::Round, F::Sqrt}, 1) ==
        "NegAbsSignReluFloorCeilRoundSqrt");
  CHECK(namesOf({F::Exp, F::Expm1, F::Log, F::Log1p, F::Sin, F::Cos, F::Tan, F::Asin}, 1) ==
        "ExpExpm1LogLog1pSinCosTanAsin");
  CHECK(namesOf({F::Acos, F::Atan, F::Sinh, F::Cosh, F::Tanh, F::Asinh, F::Acosh, F::Atanh}, 1) ==
        "AcosAtanSinhCoshTanhAsinhAcoshAtanh");
  CHECK(namesOf({F::Erf, F::Sigmoid, F::Silu, F::Gelu, F::GeluTanh, F::IsNaN, F::Not}, 1) ==
        "ErfSigmoidSiluGeluGeluTanhIsNaNNot");
  CHECK(namesOf({F::Add, F::Sub, F::Mul, F::Div, F::Mod, F::Rem, F::Pow, F::Min, F::Max}, 2) ==
        "AddSubMulDivModRemPowMinMax");
  CHECK(namesOf({F::Equal, F::Less, F::LessOrEqual}, 2) == "EqualLessLessOrEqual");
  CHECK(namesOf({F::And, F::Or, F::Xor, F::ShiftLeft, F::ShiftRight}, 2) ==
        "AndOrXorShiftLeftShiftRight");
  CHECK(namesOf({F::Cast}, 1) + namesOf({F::Select}, 3) == "CastSelect");
}

Formula reluOfSum() {
  Formula formula;
  const int first = formula.operand(0, kF32);
  const int second = formula.operand(1, kF32);
  const int sum = formula.call(Function::Add, std::array{first, second});
  formula.call(Function::Relu, std::array{sum});
  return formula;
}

Tensor resultOf(const Op& op, const Tensors& operands) {
  const Evaluator evaluator = evaluateOp;
  return evaluator(op, operands).at(0);
}

CASE(formulasAreBuiltAndTakenApart) {
  const Tensor x = f32Tensor({2}, {-3, 2});
  Formula formula;
  const int operand = formula.operand(0, kF32);
  const int literal = formula.literal(Scalar::ofReal(1.5), kF32);
  const int inlined = formula.inlineCall(reluOfSum(), std::array{operand, literal});
  formula.cast(inlined, ElementType::I32);
  CHECK(formula.resultType() == ElementType::I32);
  CHECK(resultOf(ops::Elementwise{formula}, {x}).toIntegers() == Integers{0, 3});
  CHECK(hasValues(resultOf(ops::Elementwise{formula.endingAt(inlined)}, {x}), {2}, {0, 3.5}));
  CHECK(formula.startingAt(inlined).instructions().back().function == Function::Cast);

  const std::span<const Instruction> registers = formula.instructions();
  CHECK(registers[operand].kind == Instruction::Kind::Operand && registers[operand].operand == 0);
  CHECK(registers[literal].kind == Instruction::Kind::Literal);
  CHECK(registers[literal].literal.real() == 1.5 && registers[literal].type == kF32);
  CHECK(registers.back().kind == Instruction::Kind::Call);
  CHECK(registers.back().arguments().size() == 1 && registers.back().argumentSlots[0] == inlined);
  CHECK(registers.size() <= kMaxFormulaLength && kMaxFormulaOperands >= 2);

  const PeeledCall bias = peel(reluOfSum(), Function::Add).value_or(PeeledCall{-1, {}});
  CHECK(bias.operand == 1 && !bias.rest.empty());
  const std::optional<PeeledCall> activation = peel(bias.rest, Function::Relu);
  CHECK(activation && activation->operand == 0 && activation->rest == Formula());
  CHECK(!peel(reluOfSum(), Function::Mul));
}

// Each op is written once by position and once by name, which fixes its fields' order and names.
template <class T>
void checkOp(const T& byPosition, const T& byName, const Tensors& operands, const Extents& shape,
             const Reals& want) {
  CHECK(hasValues(resultOf(byPosition, operands), shape, want));
  CHECK(hasValues(resultOf(byName, operands), shape, want));
}

Tensor oneToSix() { return f32Tensor({2, 3}, {1, 2, 3, 4, 5, 6}); }

CASE(sourcesAndElementwiseOpsAreAggregates) {
  const Tensor x = f32Tensor({2}, {1, -2});
  checkOp<ops::Constant>({x}, {.value = x}, {}, {2}, {1, -2});
  checkOp<ops::Iota>({3}, {.extent = 3}, {}, {3}, {0, 1, 2});
  checkOp<ops::Dims>({{4, 5}, {2}, kI64}, {.values = {4, 5}, .shape = {2}, .element = kI64}, {},
                     {2}, {4, 5});
  checkOp<ops::Apply>({Function::Abs}, {.function = Function::Abs}, {x}, {2}, {1, 2});
  checkOp<ops::Cast>({ElementType::Bool}, {.to = ElementType::Bool}, {x}, {2}, {1, 1});
  checkOp<ops::Bitcast>({ElementType::U32}, {.to = ElementType::U32}, {x}, {2},
                        {0x3F800000, 0xC0000000});
  checkOp<ops::Elementwise>({reluOfSum()}, {.formula = reluOfSum()}, {x, x}, {2}, {2, 0});
  CHECK(ops::Input{x.type()}.type == x.type());
  CHECK(ops::Entropy{4}.stream == 4);
}

CASE(viewsAndCopiesAreAggregates) {
  const Tensor x = oneToSix();
  const Tensor last = i64Tensor({1}, {-1});
  const Tensor ten = f32Tensor({1}, {10});
  checkOp<ops::Reshape>({{3, 2}}, {.shape = {3, 2}}, {x}, {3, 2}, {1, 2, 3, 4, 5, 6});
  checkOp<ops::Transpose>({{1, 0}}, {.perm = {1, 0}}, {x}, {3, 2}, {1, 4, 2, 5, 3, 6});
  checkOp<ops::Broadcast>({{1, 2}}, {.shape = {1, 2}}, {ten}, {1, 2}, {10, 10});
  checkOp<ops::Slice>({1, 2, 3, -1}, {.axis = 1, .start = 2, .extent = 3, .step = -1}, {x}, {2, 3},
                      {3, 2, 1, 6, 5, 4});
  checkOp<ops::Concat>({0}, {.axis = 0}, {ten, ten}, {2}, {10, 10});
  checkOp<ops::Gather>({1}, {.axis = 1}, {x, last}, {2, 1}, {3, 6});
  checkOp<ops::Scatter>({1, true, ops::Reduction::Product},
                        {.axis = 1, .reduces = true, .kind = ops::Reduction::Product},
                        {x, f32Tensor({2, 1}, {10, 20}), last}, {2, 3}, {1, 2, 30, 4, 5, 120});
}

CASE(reductionsAreAggregates) {
  using ops::Pooling;
  using ops::Reduction;
  const Tensor x = oneToSix();
  checkOp<ops::Reduce>({Reduction::Mean, {1}}, {.kind = Reduction::Mean, .axes = {1}}, {x}, {2, 1},
                       {2, 5});
  checkOp<ops::Cumulative>({Reduction::Sum, 1}, {.kind = Reduction::Sum, .axis = 1}, {x}, {2, 3},
                           {1, 3, 6, 4, 9, 15});
  checkOp<ops::TopK>({2, false}, {.count = 2, .largest = false}, {x}, {2, 2}, {0, 1, 0, 1});

  // The windows are (padding, 1), (2, 3) and (4, 5).
  const ops::Window byPosition = {{2}, {1}, {Dim(1)}, {Dim(0)}};
  const ops::Window byName = {
      .strides = {2}, .dilations = {1}, .padsBefore = {Dim(1)}, .padsAfter = {Dim(0)}};
  const std::map<Pooling, Reals> pooled = {{Pooling::Max, {1, 3, 5}},
                                           {Pooling::Sum, {1, 5, 9}},
                                           {Pooling::Mean, {1, 2.5, 4.5}},
                                           {Pooling::PaddedMean, {0.5, 2.5, 4.5}}};
  for (const auto& each : pooled) {
    checkOp<ops::Pool>({each.first, {2}, byPosition, {Dim(3)}},
                       {.kind = each.first, .kernel = {2}, .window = byName, .extents = {Dim(3)}},
                       {x.reshaped({1, 1, 6})}, {1, 1, 3}, each.second);
  }
}

CASE(contractionsAreAggregates) {
  const Tensor x = oneToSix();
  const Tensor minusTwenty = f32Tensor({}, {-20});
  const Formula epilogue = reluOfSum();
  checkOp<ops::FullyConnected>(
      {0.5, {}, {1, 0}, {}, epilogue},
      {.scale = 0.5, .permA = {}, .permB = {1, 0}, .permResult = {}, .epilogue = epilogue},
      {x, x, minusTwenty}, {2, 2}, {0, 0, 0, 18.5});
  const ops::Window window = {{1}, {1}, {Dim(0)}, {Dim(0)}};
  checkOp<ops::Conv>({window, 2, epilogue}, {.window = window, .groups = 2, .epilogue = epilogue},
                     {x.reshaped({1, 2, 3}), x.reshaped({2, 1, 3}), minusTwenty}, {1, 2, 1},
                     {0, 57});
  checkOp<ops::Fourier>({true}, {.inverse = true}, {f32Tensor({2, 2}, {3, 0, 1, 0})}, {2, 2},
                        {4, 0, 2, 0});
  CHECK(hasValues(resultOf(ops::Determinant{}, {f32Tensor({2, 2}, {1, 2, 3, 4})}), {}, {-2}));
}

CASE(fusedLayersAreAggregates) {
  const Tensor level = f32Tensor({1, 2}, {3, 3});
  const double logOfHalf = std::log(0.5);
  checkOp<ops::Softmax>({1, true}, {.axis = 1, .log = true}, {level}, {1, 2},
                        {logOfHalf, logOfHalf});
  checkOp<ops::Norm>({3, true, {}}, {.epsilon = 3, .centered = true, .epilogue = {}},
                     {f32Tensor({2}, {1, 3})}, {2}, {-0.5, 0.5});
  // The scores are 0 and log(3), so the weights are 1/4 and 3/4.
  const double scale = std::log(3.0);
  const Tensors qkv = {f32Tensor({1, 1}, {1}), f32Tensor({2, 1}, {0, 1}),
                       f32Tensor({2, 1}, {4, 8})};
  checkOp<ops::Attention>({scale, {}, true}, {.scale = scale, .scores = {}, .zeroNaN = true}, qkv,
                          {1, 1}, {7});
}

CASE(dataDependentAndContainerOpsAreAggregates) {
  const Shape found = {Dim::symbol("found")};
  CHECK(ops::Measure{found}.defines == found);
  CHECK(ops::Unique{found}.defines == found);
  CHECK(ops::NonMaxSuppression{found}.defines == found);

  Graph graph;
  const Value x = graph.addInput("x", {kF32, {Dim(2)}});
  const Value zero = dimValue(graph, 0);
  const Value list = graph.add(ops::Pack{.type = {kF32, {}, Container::Sequence}}, {x});
  const Value longer = graph.add(ops::Splice{}, {list, zero, x * 2.0});
  const ops::Item item = {x.type(), {}};
  const ops::Join join = {1, true, {2, 2}, {}};
  CHECK(item.type == x.type() && item.defines.empty());
  CHECK(join.axis == 1 && join.stacks && join.shape == Shape{2, 2} && join.defines.empty());
  graph.addOutput("length", graph.add(ops::Length{}, {longer}));
  graph.addOutput("item", graph.add(item, {longer, zero}));
  graph.addOutput("stacked", graph.add(join, {longer}));
  const Value positions = graph.add(ops::NonZero{.defines = found}, {cast(x, ElementType::Bool)});
  graph.addOutput("positions", positions);
  CHECK(graph.definers().size() == 1 && graph.definers()[0] == positions);

  const Tensors results = interpret(graph, Tensors{f32Tensor({2}, {0, 5})});
  CHECK(hasValues(results[0], {}, {2}));
  CHECK(hasValues(results[1], {2}, {0, 10}));
  CHECK(hasValues(results[2], {2, 2}, {0, 0, 10, 5}));
  CHECK(hasValues(results[3], {1}, {1}));
}

Body scalingBody(double factor) {
  Graph body;
  body.addOutput("0", body.addInput("x", {kF32, {}}) * factor);
  return std::make_shared<const Graph>(std::move(body));
}

Body summingBody() {
  Graph body;
  const Value total = body.addInput("total", {kF32, {}});
  const Value element = body.addInput("element", {kF32, {}});
  body.addOutput("0", total + element);
  return std::make_shared<const Graph>(std::move(body));
}

Body doublingLoopBody() {
  Graph body;
  body.addInput("trip", {kI64, {}});
  const Value state = body.addInput("state", {kF32, {}});
  body.addOutput("0", scalar(body, ElementType::Bool, 1));
  body.addOutput("1", state + state);
  return std::make_shared<const Graph>(std::move(body));
}

CASE(controlOpsAreAggregates) {
  const std::vector<Type> oneScalar = {Type{kF32, {}}};
  const ops::Scan scan = {summingBody(), 1, 1};
  const ops::If branch = {scalingBody(10), scalingBody(-1), oneScalar, {}};
  const ops::Loop loop = {doublingLoopBody(), 1, oneScalar, {}};
  CHECK(scan.states == 1 && scan.scanned == 1);
  CHECK(branch.results == oneScalar && branch.defines.empty());
  CHECK(loop.states == 1 && loop.results == oneScalar && loop.defines.empty());
  CHECK(bodiesOf(scan) == std::vector<Body>{scan.body});
  CHECK(bodiesOf(branch) == std::vector<Body>{branch.yes, branch.no});
  CHECK(bodiesOf(loop) == std::vector<Body>{loop.body});

  Graph graph;
  const Value x = graph.addInput("x", {kF32, {Dim::symbol("n")}});
  const Value yes = scalar(graph, ElementType::Bool, 1);
  const Value sum = graph.add(scan, {scalar(graph, kF32, 0), x});
  const Value chosen = graph.add(branch, {yes, sum, sum});
  graph.addOutput("y", graph.add(loop, {dimValue(graph, 3), yes, chosen}));
  CHECK(hasValues(interpret(graph, Tensors{f32Tensor({3}, {1, 2, 3})})[0], {}, {480}));
}

struct OpDescriber {
  std::string operator()(const ops::Apply& op) const { return std::string(nameOf(op.function)); }
  std::string operator()(const ops::Slice& op) const { return "from " + op.start.toString(); }
  template <class Other>
  std::string operator()(const Other& /*op*/) const {
    return std::string(Other::kName);
  }
};

CASE(opsAreAVariant) {
  const Op part = ops::Slice{0, Dim::symbol("n"), 2};
  CHECK(std::visit(OpDescriber(), part) == "from n");
  CHECK(std::visit(OpDescriber(), substitute(part, bindingOf("n", 5))) == "from 5");
  CHECK(std::visit(OpDescriber(), Op(ops::Apply{Function::Exp})) == "Exp");
  CHECK(std::visit(OpDescriber(), Op(ops::Softmax{})) == "Softmax");
  CHECK(std::holds_alternative<ops::Slice>(part) && std::get<ops::Slice>(part).step == 1);
  CHECK(nameOf(part) == "Slice");
  CHECK(isView(part) && !isView(ops::Concat{}));

  Names fields;
  ops::Slice().fields([&](std::string_view name, auto& /*field*/) { fields.emplace_back(name); });
  fields.resize(4);
  CHECK(fields == Names{"axis", "start", "extent", "step"});
}

// Graphs

// What `build` makes of [[1, 2, 3], [4, 5, 6]], whose first extent is the symbol n.
Tensor built(Value (*build)(Value)) {
  Graph graph;
  graph.addOutput("y", build(graph.addInput("x", {kF32, {Dim::symbol("n"), 3}})));
  verify(graph);
  return interpret(graph, Tensors{oneToSix()})[0];
}

#define BUILT(...) built([](Value x) { return __VA_ARGS__; })

CASE(theBuilderDoesArithmetic) {
  CHECK(hasValues(BUILT((x + x - x * x) / x), {2, 3}, {1, 0, -1, -2, -3, -4}));
  CHECK(hasValues(BUILT((x + 3.0) * 4.0 / 2.0 - 1.0), {2, 3}, {7, 9, 11, 13, 15, 17}));
  CHECK(hasValues(BUILT(scaled(apply(Function::Neg, {x}), 2)), {2, 3}, {-2, -4, -6, -8, -10, -12}));
  CHECK(hasValues(BUILT(cast(x / 2.0, kI64)), {2, 3}, {0, 1, 1, 2, 2, 3}));
  CHECK(hasValues(BUILT(minimum(x, scalarLike(x, 2))), {2, 3}, {1, 2, 2, 2, 2, 2}));
  CHECK(hasValues(BUILT(maximum(x, scalarLike(x, 5))), {2, 3}, {5, 5, 5, 5, 5, 6}));
  CHECK(
      hasValues(BUILT(select(less(x, scalarLike(x, 3)), x, x * 0.0)), {2, 3}, {1, 2, 0, 0, 0, 0}));
  CHECK(hasValues(BUILT(fullyConnected(x, transposeMatrices(x))), {2, 2}, {14, 32, 32, 77}));
  CHECK(hasValues(BUILT(reduce(ops::Reduction::Max, x, {1, 0})), {1, 1}, {6}));
  CHECK(hasValues(BUILT(reduce(ops::Reduction::Min, x, {1})), {2, 1}, {1, 4}));
}

CASE(theBuilderMovesElements) {
  const Reals same = {1, 2, 3, 4, 5, 6};
  CHECK(hasValues(BUILT(reshape(x, {3, x.extent(0)})), {3, 2}, same));
  CHECK(hasValues(BUILT(squeeze(unsqueeze(withRank(x, 3), 2), 0)), {2, 1, 3}, same));
  CHECK(hasValues(BUILT(broadcastTo(x, {1, x.extent(0), 3})), {1, 2, 3}, same));
  CHECK(hasValues(BUILT(transpose(x, {1, 0})), {3, 2}, {1, 4, 2, 5, 3, 6}));
  CHECK(hasValues(BUILT(moveAxis(x, 0, 1)), {3, 2}, {1, 4, 2, 5, 3, 6}));
  CHECK(hasValues(BUILT(slice(x, 1, 0, 2, 2)), {2, 2}, {1, 3, 4, 6}));
  CHECK(hasValues(BUILT(concat({slice(x, 1, 2, 1), x}, 1)), {2, 4}, {3, 1, 2, 3, 6, 4, 5, 6}));
  CHECK(hasValues(BUILT(gather(x, {constant(x.graph(), i64Tensor({}, {1}))}, 0)), {3}, {4, 5, 6}));
  CHECK(hasValues(BUILT(alongAxis(iota(x.graph(), x.extent(0)), 0, 2)), {2, 1}, {0, 1}));
  CHECK(hasValues(BUILT(dims(x.graph(), x.shape(), {2})), {2}, {2, 3}));
  CHECK(hasValues(BUILT(dimValue(x.graph(), x.extent(0) * x.extent(-1))), {}, {6}));
}

CASE(graphsAreWalked) {
  Graph graph;
  const Value x = graph.addInput("x", {kF32, {Dim::symbol("n"), 3}});
  const size_t firstId = graph.nextId();
  graph.setCurrentSources({"layer"});
  const Value y = graph.add(ops::Softmax{1}, {x});
  y.setName("weights");
  graph.addOutput("y", y);

  const std::vector<NamedValue>& inputs = graph.inputs();
  CHECK(inputs.size() == 1 && inputs[0].name == "x" && inputs[0].value == x);
  CHECK(graph.outputs()[0].name == "y" && y.name() == "weights");
  CHECK(y && !Value());
  CHECK(y.type() == x.type() && y.element() == kF32 && y.rank() == 2);
  CHECK(y.definedBy<ops::Softmax>()->axis == 1 && y.definedBy<ops::Conv>() == nullptr);

  Operation& softmax = y.producer();
  CHECK(&softmax.graph() == &graph && softmax.id() == firstId && graph.find(firstId) == &softmax);
  CHECK(softmax.as<ops::Softmax>() == std::get_if<ops::Softmax>(&softmax.op()));
  CHECK(softmax.operands() == std::vector<Value>{x} && softmax.operand(0) == x);
  CHECK(softmax.resultCount() == 1 && softmax.result() == y && softmax.isUsed());
  softmax.addSources(Names{"more"});
  const std::vector<std::string>& sources = softmax.sources();
  CHECK(sources == Names{"layer", "more"});
  CHECK(softmax.describe().find("layer") != std::string::npos);

  const Use use = x.uses()[0];
  CHECK(x.hasOneUse() && x.soleUser() == &softmax && use.user == &softmax && use.index == 0);
  CHECK(y.uses()[0].user == nullptr);
  const Output& output = *y.output();
  CHECK(output.producer == &softmax && output.type == y.type());
  CHECK(output.name == "weights" && output.uses.size() == 1);
  CHECK(graph.operations() == std::vector<Operation*>{&x.producer(), &softmax});
  CHECK(graph.operationsSince(firstId) == std::vector<Operation*>{&softmax});
}

CASE(graphsAreEdited) {
  const Tensors inputs = {f32Tensor({2}, {-3, 4})};
  Graph graph;
  const Value x = graph.addInput("x", {kF32, {Dim::symbol("n")}});
  const Value first = apply(Function::Exp, {x});
  const size_t firstId = first.producer().id();
  graph.addOutput("y", first);
  CHECK_REFUSED(graph.add(ops::Transpose{{1, 0}}, {x}));

  const Value second = apply(Function::Neg, {x});
  graph.replaceAllUses(first, second);
  graph.erase(first.producer());
  CHECK(graph.find(firstId) == nullptr);
  CHECK(hasValues(interpret(graph, inputs)[0], {2}, {3, -4}));

  const Graph fixed = graph.clone(bindingOf("n", 2));
  graph.replaceOp(second.producer(), ops::Apply{Function::Abs});
  const size_t unusedId = (x + x).producer().id();
  graph.eraseUnused();
  CHECK(graph.find(unusedId) == nullptr);
  const Graph moved = std::move(graph);
  verify(moved);
  CHECK(hasValues(interpret(moved, inputs)[0], {2}, {3, 4}));
  CHECK(fixed.inputs()[0].value.extent(0) == 2);
  CHECK(hasValues(interpret(fixed, inputs)[0], {2}, {3, -4}));
}

CASE(requirementsAreCheckedOnEachRun) {
  using Relation = Requirement::Relation;
  const Dim n = Dim::symbol("n");
  Graph graph;
  graph.addOutput("y", graph.addInput("x", {kF32, {n}}));
  graph.require({n, Relation::AtMost, 2, "two at most"});
  graph.require({.left = n, .relation = Relation::Equal, .right = n, .what = "always"});
  graph.require({1, Relation::BroadcastsTo, n, "always"});
  CHECK(graph.requirements().size() == 1);
  CHECK(graph.requirements()[0].toString() == "n <= 2");
  CHECK(bindInputs(graph, Tensors{Tensor(kF32, {2})}).find("n") == 2);
  CHECK_REFUSED(bindInputs(graph, Tensors{Tensor(kF32, {3})}));
}

constexpr std::string_view kSines = R"(mir 1
  input %x: f32[n]
  %a = Sin %x from "first"
  %b = Sin %a from "second"
  output "y" = %b)";

CASE(theInterpreterTakesHooks) {
  const Tensors inputs = {f32Tensor({1}, {-2})};
  Reals seen;
  const InterpreterHooks hooks = {
      .evaluate =
          [](const Operation& operation, const Op& op, std::span<const Tensor> operands) {
            return evaluateOp(operation.is(Function::Sin) ? ops::Apply{Function::Neg} : op,
                              operands);
          },
      .observe =
          [&](const Operation& operation, std::span<const Tensor> results,
              const Bindings& bindings) {
            CHECK(bindings.find("n") == 1);
            if (operation.is(Function::Sin)) seen.push_back(results[0].at(0).real());
          }};
  CHECK(hasValues(interpret(parseText(kSines), inputs, hooks)[0], {1}, {-2}));
  CHECK(seen == Reals{2, -2});
}

// Passes

// It changes the result, so that a run shows whether it fired.
Rewrite cosineOfInput(Operation& root) {
  if (!root.is(Function::Sin)) return noMatch();
  if (root.operand(0).definedBy<ops::Input>() == nullptr) return declined("not of an input");
  return replaced(root, apply(Function::Cos, {root.operand(0)}));
}

CASE(aRuleFiresOrDeclines) {
  Graph graph = parseText(kSines);
  std::vector<Remark> remarks;
  optimize(graph, {Rule{"cosine", 0, cosineOfInput}}, &remarks);
  CHECK(hasValues(interpret(graph, Tensors{f32Tensor({1}, {0})})[0], {1}, {std::sin(1.0)}));
  CHECK(remarks.size() == 2);
  CHECK(remarks[0].rule == "cosine" && remarks[0].reason.empty());
  CHECK(remarks[0].sources == Names{"first"});
  CHECK(remarks[1].reason == "not of an input");
}

CASE(aRuleRunsBeforeThoseOfLowerPriority) {
  static_assert(priority::kSimplify > priority::kRecognise);
  static_assert(priority::kRecognise > priority::kFoldIntoProduct);
  static_assert(priority::kFoldIntoProduct > priority::kFuseRegion);
  static_assert(priority::kFuseRegion > priority::kFuseEpilogue);
  static_assert(priority::kFuseEpilogue > priority::kFuseLayer);
  const auto dropSine = [](Operation& root) {
    if (!root.is(Function::Sin)) return Rewrite();
    return Rewrite{.replacements = {{root.result(), root.operand(0)}}, .reason = {}};
  };
  std::vector<Rule> rules = standardRules(evaluateOp);
  rules.push_back({.name = "drop-sine", .priority = priority::kRecognise, .apply = dropSine});
  rules.push_back({.name = "cosine", .priority = priority::kSimplify, .apply = cosineOfInput});
  Graph graph = parseText(kSines);
  optimize(graph, rules);
  verify(graph);
  CHECK(hasValues(interpret(graph, Tensors{f32Tensor({1}, {0})})[0], {1}, {1}));
}

// Files

bool computesAffine(const Graph& graph) {
  return haveSameValues(interpret(graph, affineInputs()), affineOutputs());
}

CASE(releasedFilesAreRead) {
  CHECK(computesAffine(readBinary("files/affine.mir")));
  CHECK(computesAffine(parseText(contentsOf("files/affine.txt"))));
  CHECK(isBinary(contentsOf("files/affine.mir")) && !isBinary(contentsOf("files/affine.txt")));
  CHECK_REFUSED(parseText("mir 1\n%y = NoSuchOperation"));

  // Its weights are 0 to 79, and it computes relu(0.5 * x @ w).
  const Tensors y =
      interpret(readBinary("files/version-1.mir"), Tensors{f32Tensor({1, 2}, {2, 4})});
  CHECK(y[0].shape() == Extents{1, 40} && y[0].at(39).real() == 39 + 2 * 79);
}

CASE(aReleasedFileKeepsItsNamesAndChecks) {
  const Graph graph = readBinary("files/encoder.mir");
  verify(graph);
  CHECK(graph.inputs()[1].name == "mask" && graph.outputs()[1].name == "pooled");
  CHECK(graph.outputs()[0].value.type().toString() == "f32[batch, sequence, 16]");

  std::set<std::string> names;
  for (const Operation* operation : graph.operations()) {
    names.insert(operation->sources().begin(), operation->sources().end());
    names.insert(operation->result().name());
  }
  CHECK(names.contains("make_weights") && names.contains("word_table"));

  // The table of positions has 12 rows.
  const Tensor tooLong(kI64, {1, 13});
  CHECK_REFUSED(bindInputs(graph, Tensors{tooLong, tooLong}));
}

CASE(aGraphIsWrittenInEachForm) {
  const Graph graph = readBinary("files/affine.mir");
  std::ofstream file("graphs-copy.mir", std::ios::binary);
  writeBinary(graph, file);
  file.close();
  CHECK(computesAffine(readBinary("graphs-copy.mir")));

  std::ostringstream text;
  printText(graph, text);
  CHECK(text.str() == toText(graph));
  CHECK(computesAffine(parseText(text.str())));

  std::ostringstream drawing;
  printDot(graph, drawing);
  CHECK(drawing.str().find("digraph") != std::string::npos);
}

CASE(entropyDiffersOnEachRun) {
  const Graph graph = readBinary("files/noise.mir");
  const Tensors inputs = {Tensor(kF32, {64})};
  const Reals first = interpret(graph, inputs)[0].toReals();
  CHECK(first.size() == 64 && first != interpret(graph, inputs)[0].toReals());
  for (const double value : first) CHECK(0 <= value && value <= 1);
}

}  // namespace app

int main() { return app::runCases(); }
