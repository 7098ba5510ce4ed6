#include "mir/ir/work.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/support/format.h"

namespace mir {
namespace {

// The other axes of an empty tensor may still be walked.
double sizeOf(std::span<const Dim> shape) {
  double size = 1;
  for (const Dim& extent : shape) size *= std::max(extent.estimate(), 1.0);
  return size;
}

double stepsPerResult(const Operation& operation) {
  const auto shapeOf = [&](size_t index) { return std::span(operation.operand(index).shape()); };
  return std::visit(
      Overloaded{
          [&](const ops::FullyConnected& op) {
            return sizeOf({{permuted(operation.operand(0).shape(), op.permA).back()}});
          },
          [&](const ops::Conv&) { return sizeOf(shapeOf(1).subspan(1)); },
          [](const ops::Pool& op) { return sizeOf(Shape(op.kernel.begin(), op.kernel.end())); },
          [&](const ops::Attention&) { return sizeOf(shapeOf(1).last(2)); },
          [&](const ops::Determinant&) {
            return sizeOf(shapeOf(0).last(2)) * sizeOf(shapeOf(0).last(1));
          },
          [&](const ops::NonMaxSuppression&) { return sizeOf(shapeOf(1)); },
          [](const auto&) { return 1.0; },
      },
      operation.op());
}

}  // namespace

double workOf(const Operation& operation) {
  double work = sizeOf(operation.result().shape()) * stepsPerResult(operation);
  for (const Value operand : operation.operands()) work += sizeOf(operand.shape());
  return work;
}

}  // namespace mir
