#include "mir/ops/cost.h"

#include <algorithm>
#include <numeric>

namespace mir {
namespace {

double productOf(const std::vector<double>& extents) {
  return std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies());
}

// Never 0, because the other axes of an empty tensor may still be walked.
std::vector<double> estimatedExtents(Value value) {
  std::vector<double> extents;
  for (const Dim& extent : value.shape()) extents.push_back(std::max(extent.estimate(), 1.0));
  return extents;
}

}  // namespace

double OpSizes::ofResult() const { return productOf(resultShape); }
double OpSizes::ofOperand(size_t operand) const { return productOf(operandShapes[operand]); }

double OpSizes::extent(size_t operand, int64_t axis) const {
  const std::vector<double>& shape = operandShapes[operand];
  return shape[axis < 0 ? axis + std::ssize(shape) : axis];
}

double workOf(const Operation& operation) {
  OpSizes sizes = {.resultShape = estimatedExtents(operation.result())};
  for (const Value operand : operation.operands())
    sizes.operandShapes.push_back(estimatedExtents(operand));
  double work = sizes.ofResult() * costOf(operation.op(), sizes).stepsPerResult;
  for (const std::vector<double>& shape : sizes.operandShapes) work += productOf(shape);
  return work;
}

}  // namespace mir
