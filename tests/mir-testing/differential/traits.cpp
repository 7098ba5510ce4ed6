#include "traits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "generator/elements.h"
#include "mir/error.h"
#include "mir/interpreter.h"
#include "mir/ops/traits.h"

namespace mir::test {
namespace {

constexpr std::string_view kNested = "nested bodies";
constexpr std::string_view kCapture = "capture in a Loop";
constexpr std::string_view kStacked = "stacked result";
constexpr std::string_view kSequence = "sequence in a Loop";
constexpr std::string_view kResizedState = "resized state";
constexpr std::string_view kZeroTrips = "zero trips";
constexpr std::string_view kEarlyExit = "early exit";
constexpr std::string_view kCountFromData = "TopK count from data";
constexpr std::string_view kLayerOnData = "layer on an extent from data";
constexpr std::string_view kZeroExtent = "constant extent 0";
constexpr std::string_view kZeroSymbol = "symbol bound to 0";
constexpr std::string_view kNothingSelected = "nothing selected";
constexpr std::string_view kExtremeInput = "extreme input";
constexpr std::string_view kExtremeConstant = "extreme constant";
constexpr std::string_view kExtremeFormula = "extreme extent formula";
constexpr std::string_view kPastFloat32 = "integer past 2^24";
constexpr std::string_view kPastFloat64 = "integer past 2^53";

constexpr double kFloat32Limit = 0x1p24;
constexpr double kFloat64Limit = 0x1p53;

bool isValid(const Graph& graph, std::span<const Tensor> inputs) {
  try {
    bindInputs(graph, inputs);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool isLayer(const Operation& operation) {
  return operation.as<ops::FullyConnected>() != nullptr || operation.as<ops::Conv>() != nullptr ||
         operation.as<ops::Softmax>() != nullptr || operation.as<ops::Pool>() != nullptr;
}

class TraitFinder {
 public:
  std::set<std::string_view> find(const RandomCase& random) && {
    inspect(random.graph, /*depth=*/0);
    for (const std::vector<Tensor>& inputs : random.inputs) {
      if (isValid(random.graph, inputs)) inspectRun(random.graph, inputs);
    }
    return std::move(found_);
  }

 private:
  void note(std::string_view trait, bool isPresent) {
    if (isPresent) found_.insert(trait);
  }

  void inspect(const Graph& graph, int depth) {
    note(kNested, depth > 1);
    for (const Operation* operation : graph.operations()) {
      const Op& op = operation->op();
      if (isDynamic(op) || isControlFlow(op)) {
        needsRun_ = true;
        note(nameOf(op), std::count(allTraits().begin(), allTraits().end(), nameOf(op)) > 0);
      }
      for (const Dim& symbol : definitionsOf(op)) symbol.collectSymbols(fromData_);
      inspect(*operation);
      for (const Body& body : bodiesOf(op)) inspect(*body, depth + 1);
    }
  }

  void inspect(const Operation& operation) {
    const Shape& shape = operation.result().shape();
    const bool isMeasure = operation.as<ops::Measure>() != nullptr;
    note(kZeroExtent, !isMeasure && std::count(shape.begin(), shape.end(), 0) > 0);
    note(kLayerOnData, isLayer(operation) && isFromData(shape));
    if (const auto* top = operation.as<ops::TopK>()) note(kCountFromData, isFromData({top->count}));
    if (const auto* constant = operation.as<ops::Constant>())
      inspectElements(constant->value, kExtremeConstant);
    if (const auto* dims = operation.as<ops::Dims>()) {
      for (const Dim& value : dims->values) inspectFormula(value);
    }
    if (const auto* loop = operation.as<ops::Loop>()) inspectLoop(*loop);
  }

  void inspectFormula(const Dim& value) {
    note(kExtremeFormula, !value.isConstant() && std::abs(value.estimate()) > kFloat32Limit);
  }

  void inspectLoop(const ops::Loop& loop) {
    const auto isSequence = [](const Type& type) { return type.container == Container::Sequence; };
    note(kCapture, std::ssize(loop.body->inputs()) > 1 + loop.states);
    note(kStacked, std::ssize(loop.results) > loop.states);
    note(kSequence, std::any_of(loop.results.begin(), loop.results.end(), isSequence));
  }

  bool isFromData(const Shape& shape) const {
    std::set<std::string> used;
    for (const Dim& extent : shape) extent.collectSymbols(used);
    return std::any_of(used.begin(), used.end(),
                       [&](const std::string& name) { return fromData_.contains(name); });
  }

  // Bytes reach their limits by chance, as does the scalar that says "no limit" to a Loop.
  void inspectElements(const Tensor& tensor, std::string_view trait) {
    const ElementType element = tensor.element();
    if (!isInteger(element) || bytesOf(element) == 1 || tensor.shape().empty()) return;
    for (const int64_t value : tensor.toIntegers()) {
      const bool isAtEnd = value == highestInteger(element) || value == lowestInteger(element);
      const double size = std::abs(static_cast<double>(value));
      note(trait, isAtEnd && value != 0);
      note(kPastFloat32, !isAtEnd && size > kFloat32Limit && size < kFloat64Limit);
      note(kPastFloat64, !isAtEnd && size > kFloat64Limit);
    }
  }

  void inspectRun(const Graph& graph, std::span<const Tensor> inputs) {
    for (const auto& [name, value] : bindInputs(graph, inputs)) note(kZeroSymbol, value == 0);
    for (const Tensor& input : inputs) inspectElements(input, kExtremeInput);
    if (!needsRun_) return;
    const auto observe = [&](const Operation& operation, std::span<const Tensor> results,
                             const Bindings& /*bindings*/) { inspectResults(operation, results); };
    interpret(graph, inputs, {.observe = observe});
  }

  void inspectResults(const Operation& operation, std::span<const Tensor> results) {
    latest_[operation.result().output()] = results[0];
    const Graph& graph = operation.graph();
    if (!graph.inputs().empty() && graph.inputs()[0].value == operation.result()) ++runs_[&graph];
    if (operation.as<ops::NonZero>() != nullptr) {
      const Tensor* mask = latestOf(operation.operand(0));
      note(kNothingSelected, results[0].size() == 0 && mask != nullptr && mask->size() > 0);
    }
    if (const auto* loop = operation.as<ops::Loop>()) {
      const int64_t trips = std::exchange(runs_[loop->body.get()], 0);
      const Tensor* most = latestOf(operation.operand(0));
      const Tensor* initial = latestOf(operation.operand(2));
      note(kZeroTrips, trips == 0);
      note(kEarlyExit, trips > 0 && most != nullptr && trips < most->at(0).integer());
      note(kResizedState, initial != nullptr && initial->shape() != results[0].shape());
    }
  }

  // Null for any result but an operation's first.
  const Tensor* latestOf(Value value) const {
    const auto entry = latest_.find(value.output());
    return entry != latest_.end() ? &entry->second : nullptr;
  }

  std::set<std::string_view> found_;
  std::set<std::string> fromData_;
  bool needsRun_ = false;
  std::map<const Output*, Tensor> latest_;
  std::map<const Graph*, int64_t> runs_;  // Of a Loop's body, since the Loop last ended.
};

}  // namespace

const std::vector<std::string_view>& allTraits() {
  static const std::vector<std::string_view> traits = {ops::If::kName,
                                                       ops::Loop::kName,
                                                       ops::Scan::kName,
                                                       kNested,
                                                       kCapture,
                                                       kStacked,
                                                       kSequence,
                                                       kResizedState,
                                                       kZeroTrips,
                                                       kEarlyExit,
                                                       ops::NonZero::kName,
                                                       ops::Unique::kName,
                                                       ops::NonMaxSuppression::kName,
                                                       ops::Measure::kName,
                                                       ops::Item::kName,
                                                       ops::Join::kName,
                                                       kCountFromData,
                                                       kLayerOnData,
                                                       kZeroExtent,
                                                       kZeroSymbol,
                                                       kNothingSelected,
                                                       kExtremeInput,
                                                       kExtremeConstant,
                                                       kExtremeFormula,
                                                       kPastFloat32,
                                                       kPastFloat64};
  return traits;
}

std::set<std::string_view> traitsOf(const RandomCase& random) { return TraitFinder().find(random); }

}  // namespace mir::test
