#include "mir/ir/control_flow.h"

#include <algorithm>

#include "mir/dims/symbols.h"
#include "mir/ops/traits.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"

namespace mir {
namespace {

using Tensors = std::vector<Tensor>;
using Operands = std::span<const Tensor>;

// With no slices, `type` gives the shape, and any extent that only a slice could tell is 0.
Tensor stack(const Tensors& slices, const Type& type, const Bindings& bindings) {
  Extents shape = {std::ssize(slices)};
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const Dim& extent = type.shape[axis];
    const int64_t known = extent.isBoundBy(bindings) ? extent.evaluate(bindings) : 0;
    shape.push_back(slices.empty() ? known : slices[0].shape()[axis]);
  }
  Tensor result(type.element, shape);
  std::byte* next = result.data();
  for (const Tensor& slice : slices) {
    if (slice.shape() != slices[0].shape()) {
      fail("a scan output must keep its shape, but it is {} and then {}", listOf(slices[0].shape()),
           listOf(slice.shape()));
    }
    next = std::copy_n(slice.data(), slice.byteSize(), next);
  }
  return result;
}

// Carries the states from one trip of a body to the next, and collects its other outputs.
class Trips {
 public:
  // The body's inputs and outputs each have `skipped` others before the states.
  Trips(const Graph& body, size_t skipped, size_t states, Operands inputs)
      : body_(body),
        skipped_(skipped),
        states_(states),
        inputs_(inputs.begin(), inputs.end()),
        slices_(body.outputs().size()) {}

  Tensor& input(size_t index) { return inputs_[index]; }

  Tensors take(const BodyRunner& runBody) {
    throwIfStopped();
    Tensors outputs = runBody(0, inputs_);
    for (size_t i = skipped_; i < outputs.size(); ++i) {
      if (isState(i)) {
        inputs_[i] = outputs[i];
      } else {
        slices_[i].push_back(outputs[i]);
      }
    }
    return outputs;
  }

  Tensors results(const Bindings& bindings) const {
    Tensors results;
    for (size_t i = skipped_; i < slices_.size(); ++i) {
      const Type& type = body_.outputs()[i].value.type();
      results.push_back(isState(i) ? inputs_[i] : stack(slices_[i], type, bindings));
    }
    return results;
  }

 private:
  bool isState(size_t position) const { return position < skipped_ + states_; }

  const Graph& body_;
  size_t skipped_;
  size_t states_;
  Tensors inputs_;
  std::vector<Tensors> slices_;
};

Tensors runLoop(const ops::Loop& op, Operands operands, const Bindings& bindings,
                const BodyRunner& runBody) {
  Trips trips(*op.body, 1, op.states, operands.subspan(1));
  bool goesOn = operands[1].at(0).integer() != 0;
  for (int64_t trip = 0; goesOn && trip < operands[0].at(0).integer(); ++trip) {
    trips.input(0) = Tensor::ofIntegers(ElementType::I64, {}, {&trip, 1});
    goesOn = trips.take(runBody)[0].at(0).integer() != 0;
  }
  return trips.results(bindings);
}

Tensors runScan(const ops::Scan& op, Operands operands, const Bindings& bindings,
                const BodyRunner& runBody) {
  Trips trips(*op.body, 0, op.states, operands);
  const int64_t count = operands[op.states].shape()[0];
  for (int64_t trip = 0; trip < count; ++trip) {
    for (int64_t i = op.states; i < op.states + op.scanned; ++i) {
      const Tensor& whole = operands[i];
      // A slice may become a state, and so outlive the operands.
      trips.input(i) = Tensor::borrow(
          whole.element(), {whole.shape().begin() + 1, whole.shape().end()},
          whole.data() + whole.byteSize() / count * trip, std::make_shared<Tensor>(whole));
    }
    trips.take(runBody);
  }
  return trips.results(bindings);
}

Tensors runIf(const ops::If& op, Operands operands, const BodyRunner& runBody) {
  const size_t yesInputs = op.yes->inputs().size();
  if (operands[0].at(0).integer() != 0) return runBody(0, operands.subspan(1, yesInputs));
  return runBody(1, operands.subspan(1 + yesInputs));
}

Tensors runMeasure(const Tensor& operand) {
  const int64_t size = operand.at(0).integer();
  if (size < 0) fail("a size can't be {}", size);
  return {Tensor(ElementType::Bool, {0, size})};
}

}  // namespace

Tensors runControlFlow(const Op& op, Operands operands, const Bindings& bindings,
                       const BodyRunner& runBody) {
  if (const auto* loop = std::get_if<ops::Loop>(&op))
    return runLoop(*loop, operands, bindings, runBody);
  if (const auto* scan = std::get_if<ops::Scan>(&op))
    return runScan(*scan, operands, bindings, runBody);
  if (const auto* choice = std::get_if<ops::If>(&op)) return runIf(*choice, operands, runBody);
  if (std::holds_alternative<ops::Measure>(op)) return runMeasure(operands[0]);
  fail("{} is not control flow", nameOf(op));
}

void bindResults(const Operation& operation, Operands results, Bindings& bindings) {
  const std::span<const Dim> defined = definitionsOf(operation.op());
  for (size_t i = 0; i < results.size(); ++i) {
    const Type& expected = operation.result(i).type();
    if (expected.container != Container::None) continue;
    const Extents& shape = results[i].shape();
    bool fits = shape.size() == expected.shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const Dim& extent = expected.shape[axis];
      const bool isDefinedHere = std::count(defined.begin(), defined.end(), extent) > 0;
      if (isDefinedHere && !extent.isBoundBy(bindings))
        bindSymbol(bindings, symbolOf(extent), shape[axis]);
      fits = extent.evaluate(bindings) == shape[axis];
    }
    if (!fits) {
      fail("{}: it gives {}, but {} is expected", operation.describe(),
           results[i].type().toString(), expected.toString());
    }
  }
}

}  // namespace mir
