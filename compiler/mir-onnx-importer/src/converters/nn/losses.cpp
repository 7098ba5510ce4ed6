#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

Value negativeLogLikelihood(const Node& node, Value logProbabilities) {
  Value target = cast(inputOfRank(node, 1, logProbabilities.rank() - 1), ElementType::I64);
  const Value x = cast(logProbabilities, accumulatorOf(logProbabilities.element()));
  Value isIgnored = scalar(node.graph(), ElementType::Bool, 0);
  if (node.hasAttribute("ignore_index")) {
    isIgnored = equal(target, dimValue(node.graph(), node.integer("ignore_index")));
    target = select(isIgnored, scalarLike(target, 0), target);
  }
  const auto counted = [&](Value y) { return select(isIgnored, scalarLike(x, 0), y); };
  const Value weight = node.has(2) ? cast(gather(node.input(2), {target}, 0), x.element())
                                   : filled(node.graph(), x.element(), target.shape(), 1);
  const Value chosen = squeeze(gather(x, coordinatesAlong(unsqueeze(target, 1), 1), 0), 1);
  const Value losses = counted(apply(Function::Neg, {chosen}) * weight);
  const auto total = [](Value y) {
    return reshape(reduce(ops::Reduction::Sum, y, identityPermutation(y.rank())), {});
  };
  const Value mean = total(losses) / total(counted(weight));
  const Value reduced = choiceOf<Value>(node, "reduction",
                                        {{"mean", mean}, {"sum", total(losses)}, {"none", losses}});
  return cast(reduced, logProbabilities.element());
}

Results lowerSoftmaxCrossEntropy(const Node& node) {
  const Value logProbabilities = logSoftmax(node.input(0), 1);
  return {negativeLogLikelihood(node, logProbabilities), logProbabilities};
}

}  // namespace

std::vector<Converter> lossConverters() {
  return {
      {"NegativeLogLikelihoodLoss", 12,
       [](const Node& n) { return negativeLogLikelihood(n, n.input(0)); }},
      {"SoftmaxCrossEntropyLoss", 12, lowerSoftmaxCrossEntropy},
  };
}

}  // namespace mir::onnx
