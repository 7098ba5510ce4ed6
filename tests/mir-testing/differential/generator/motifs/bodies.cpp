#include "generator/motifs/bodies.h"

#include "mir/ir/axes.h"

namespace mir::test {

Value workOn(Generator& g, Value x) {
  g.scope().pool.push_back(x);
  return grow(g, g.pick({0, 1, 1, 1, 2, 2, 3}));
}

Value fitted(Value y, Value like) {
  y = cast(y, like.element());
  if (y.shape() == like.shape()) return y;
  return like + reshape(reduce(ops::Reduction::Sum, y, identityPermutation(y.rank())), {});
}

const Operation& addWithCaptures(Generator& g, Op op, std::vector<Value> operands,
                                 const std::vector<Closure>& closures) {
  for (const Closure& closure : closures)
    operands.insert(operands.end(), closure.captured.begin(), closure.captured.end());
  return g.graph().add(std::move(op), std::move(operands)).producer();
}

Value pickResult(Generator& g, std::vector<Value> results) {
  std::swap(results[g.below(results.size())], results.back());
  const Value picked = results.back();
  results.pop_back();
  g.scope().pool.insert(g.scope().pool.end(), results.begin(), results.end());
  return picked;
}

}  // namespace mir::test
