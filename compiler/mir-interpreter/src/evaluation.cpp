#include "families/containers.h"
#include "families/elementwise.h"
#include "families/indexing.h"
#include "families/integer_layers.h"
#include "families/products.h"
#include "families/reductions.h"
#include "families/selection.h"
#include "families/sources.h"
#include "families/transforms.h"
#include "families/views.h"
#include "families/windows.h"
#include "mir/interpreter.h"
#include "mir/interpreter/control_flow.h"
#include "mir/ops/traits.h"

namespace mir {
namespace {

template <class T>
concept HasComputation = requires(const T& op, const reference::Call& call) {
  reference::compute(op, call);
};

template <class T>
concept IsControlFlow = std::same_as<T, ops::Measure> || std::same_as<T, ops::Scan> ||
    std::same_as<T, ops::If> || std::same_as<T, ops::Loop>;

Extents shapeOfResult(const Op& op, std::span<const Tensor> operands) {
  std::vector<Type> types;
  for (const Tensor& operand : operands) types.push_back(operand.type());
  std::vector<Requirement> none;
  const Type type = inferTypes(op, types, none)[0];
  return isDynamic(op) ? Extents() : evaluate(type.shape, {});
}

}  // namespace

std::vector<Tensor> evaluateOp(const Op& op, std::span<const Tensor> operands) {
  const auto run = [&]<class T>(const T& attributes) {
    if constexpr (IsControlFlow<T>) {
      return reference::interpretControlFlow(op, operands, {}, {});
    } else {
      static_assert(HasComputation<T>, "the interpreter has no `compute` for the op");
      const reference::Call call = {operands, shapeOfResult(op, operands)};
      return std::vector<Tensor>{reference::compute(attributes, call)};
    }
  };
  return std::visit(run, op);
}

}  // namespace mir
