#include "converters/common/extent_limits.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/dims/limits.h"
#include "shape_inference/dynamic_extents.h"
#include "translation/scope.h"

namespace mir::onnx {
namespace {

// The rest is room for the passes and the planner, which can't measure.
constexpr size_t kMostComplexity = kMaxDimComplexity / 4;
constexpr size_t kMostInOneExtent = kMostComplexity / 4;
constexpr int kMostDepth = kMaxDimDepth * 3 / 4;

bool isFormula(const Dim& extent) { return !extent.isConstant() && !extent.symbolName(); }

// An upper bound, which saves multiplying the extents out.
double complexityOfProduct(const Shape& shape) {
  double terms = 1;
  double complexity = 0;
  for (const Dim& extent : shape) {
    const DimSize size = sizeOf(extent);
    const auto ownTerms = static_cast<double>(std::max<size_t>(size.terms, 1));
    complexity = complexity * ownTerms + terms * static_cast<double>(size.complexity);
    terms *= ownTerms;
  }
  return complexity;
}

Dim measured(const Node& node, const Dim& extent) {
  return isFormula(extent) ? measure(node, dimValue(node.graph(), extent)) : extent;
}

// A symbol is never negative, so this may take two.
Dim measuredWithSign(const Node& node, const Dim& number) {
  if (!isFormula(number) || provablyAtMost(0, number)) return measured(node, number);
  const Value value = dimValue(node.graph(), number);
  const Dim positivePart = measure(node, apply(Function::Relu, {value}));
  const Dim negativePart = measure(node, apply(Function::Relu, {apply(Function::Neg, {value})}));
  return positivePart - negativePart;
}

Value withoutFormulas(const Node& node, Value x) {
  if (const auto* held = x.definedBy<ops::Dims>()) {
    if (std::none_of(held->values.begin(), held->values.end(), isFormula)) return x;
    std::vector<Dim> values;
    for (const Dim& value : held->values) values.push_back(measuredWithSign(node, value));
    return dims(node.graph(), std::move(values), held->shape, held->element);
  }
  Shape shape;
  for (const Dim& extent : x.shape()) shape.push_back(measured(node, extent));
  return reshape(x, std::move(shape));
}

Results convertOnce(const Node& node, const std::function<Results(const Node&)>& convert) {
  Results results = convert(node);
  for (Value& result : results) {
    if (result) result = withinLimits(node, result);
  }
  return results;
}

}  // namespace

Dim withinLimits(const Node& node, const Dim& extent) {
  const DimSize size = sizeOf(extent);
  const bool hasRoom = size.complexity <= kMostInOneExtent && size.depth <= kMostDepth;
  return hasRoom ? extent : measured(node, extent);
}

Value withinLimits(const Node& node, Value x) {
  Shape shape = x.shape();
  for (Dim& extent : shape) extent = withinLimits(node, extent);
  const auto isSimpler = [](const Dim& a, const Dim& b) {
    return std::pair(isFormula(a), sizeOf(a).complexity) <
           std::pair(isFormula(b), sizeOf(b).complexity);
  };
  while (complexityOfProduct(shape) > kMostComplexity) {
    Dim& largest = *std::max_element(shape.begin(), shape.end(), isSimpler);
    largest = measured(node, largest);
  }
  return reshape(x, std::move(shape));
}

bool isSimpleOffset(Value x, int64_t axis, const Dim& start) {
  Shape factors = x.shape();
  factors[axis] = start;
  return start == 0 || complexityOfProduct(factors) <= kMostInOneExtent;
}

Results convertWithinLimits(const Node& node, const std::function<Results(const Node&)>& convert) {
  try {
    return convertOnce(node, convert);
  } catch (const DimLimitError&) {
    std::vector<Value>& inputs = stateOf(node).inputs;
    const std::vector<Value> given = inputs;
    for (Value& input : inputs) {
      if (input) input = withoutFormulas(node, input);
    }
    if (inputs == given) throw;
  }
  return convertOnce(node, convert);
}

}  // namespace mir::onnx
