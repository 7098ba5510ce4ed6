#include "converters/control_flow/hoisting.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/ops/traits.h"
#include "shape_inference/constant_evaluation.h"

namespace mir::onnx {
namespace {

Value withoutCastsAndReshapes(Value x) {
  while (x.definedBy<ops::Cast>() != nullptr || x.definedBy<ops::Reshape>() != nullptr)
    x = x.producer().operand(0);
  return x;
}

// The value of the graph around the body that `inner` stands for, or null.
Value capturedAs(BodyBuilder& body, Value inner) {
  const std::vector<NamedValue>& inputs = body.graph().inputs();
  const std::vector<Value>& captured = body.captured();
  for (size_t i = 0; i < captured.size(); ++i) {
    if (inputs[inputs.size() - captured.size() + i].value == inner) return captured[i];
  }
  return {};
}

void hoistProduct(BodyBuilder& body, const Operation& product, std::span<const Value> counters) {
  const Value slice = product.operand(0);
  const auto* choice = slice.definedBy<ops::Gather>();
  if (choice == nullptr || choice->axis != 0 || slice.producer().operands().size() != 2) return;
  const Value index = slice.producer().operand(1);
  const Value whole = capturedAs(body, slice.producer().operand(0));
  if (!whole || whole.rank() < 2 || !isFloat(whole.element()) ||
      std::count(counters.begin(), counters.end(), withoutCastsAndReshapes(index)) == 0)
    return;
  const auto* weights = constantFolded(product.operand(1)).definedBy<ops::Constant>();
  if (weights == nullptr || product.operand(1).rank() != 2) return;
  // A requirement outside would fail even a loop that makes no trip.
  if (whole.extent(-1) != product.operand(1).extent(0)) return;

  const Value all = fullyConnected(whole, whole.graph().add(*weights));
  body.graph().replaceAllUses(product.result(), gather(body.capture(all), {index}, 0));
}

}  // namespace

void hoistProducts(BodyBuilder& body, std::span<const Value> counters) {
  for (const Operation* operation : body.graph().operationsSince(0)) {
    const auto* product = operation->as<ops::FullyConnected>();
    if (product != nullptr && sameOp(*product, ops::FullyConnected{}))
      hoistProduct(body, *operation, counters);
  }
}

}  // namespace mir::onnx
