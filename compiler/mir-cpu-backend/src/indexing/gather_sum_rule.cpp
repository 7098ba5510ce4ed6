#include <algorithm>

#include "indexing/gather_sum.h"
#include "mir/builder.h"
#include "mir/passes/expression.h"

namespace mir::cpu {
namespace {

// Whether nothing else needs it, so that fusing saves its memory.
bool isPrivate(const Expression& x) { return !x.value() || x.value().hasOneUse(); }

bool isGathered(const Expression& x) {
  return x.value() && x.value().definedBy<ops::Gather>() != nullptr && isPrivate(x);
}

// Whether it varies only along the axes from `first` up to `end` of `shape`.
bool variesWithin(Value x, const Shape& shape, int64_t first, int64_t end) {
  const int64_t added = std::ssize(shape) - x.rank();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.extent(axis) != 1 && (added + axis < first || added + axis >= end)) return false;
  }
  return true;
}

}  // namespace

Rewrite fuseGatherSum(Operation& root) {
  const auto* sum = root.as<ops::Reduce>();
  if (sum == nullptr || sum->axes.empty() || root.result().element() != ElementType::F32)
    return noMatch();
  if (sum->kind != ops::Reduction::Sum) return noMatch();
  Expression terms(root.operand(0));
  std::optional<Expression> mask;
  std::optional<Expression> weights;
  if (terms.is(Function::Select) && terms.argument(2).number() == 0 && isPrivate(terms)) {
    mask = terms.argument(0);
    terms = terms.argument(1);
  }
  if (terms.is(Function::Mul) && isPrivate(terms)) {
    const size_t side = isGathered(terms.argument(0)) ? 0 : 1;
    weights = terms.argument(1 - side);
    terms = terms.argument(side);
  }
  if (!isGathered(terms)) return noMatch();
  const Shape& shape = terms.value().shape();
  if (shape != root.operand(0).shape()) return noMatch();

  const Operation& gather = terms.value().producer();
  const int64_t first = gather.as<ops::Gather>()->axis;
  const int64_t indices = std::ssize(gather.operands()) - 1;
  const int64_t end = std::ssize(shape) - (gather.operand(0).rank() - first - indices);
  if (sum->axes.front() < first || sum->axes.back() >= end) return noMatch();
  Graph& graph = root.graph();
  std::vector<Value> operands = {
      gather.operand(0), weights ? weights->materialise(graph) : scalarLike(terms.value(), 1),
      mask ? mask->materialise(graph) : scalar(graph, ElementType::Bool, 1)};
  if (!variesWithin(operands[1], shape, first, end) ||
      !variesWithin(operands[2], shape, first, end))
    return declined("the weights or the mask vary within what one index picks");
  operands.insert(operands.end(), gather.operands().begin() + 1, gather.operands().end());
  return replaced(root, graph.add(ops::GatherSum{first, sum->axes}, std::move(operands)));
}

}  // namespace mir::cpu
