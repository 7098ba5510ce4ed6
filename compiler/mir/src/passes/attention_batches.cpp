// Some models merge the heads into the batch for the products, and split them again for the mask.
// These rules move those Reshapes to the ends of the attention, so that it can be fused.

#include <algorithm>

#include "mir/ops/traits.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

// Whether it is a Reshape of a batch of matrices that leaves the matrices as they are.
bool reshapesBatch(Value value) {
  if (value.definedBy<ops::Reshape>() == nullptr) return false;
  const Value source = value.producer().operand(0);
  return source.hasOneUse() && value.rank() >= 3 && source.rank() >= 3 &&
         value.extent(-1) == source.extent(-1) && value.extent(-2) == source.extent(-2);
}

bool isElementwise(const Operation& operation) {
  return operation.as<ops::Apply>() != nullptr || operation.as<ops::Elementwise>() != nullptr ||
         operation.as<ops::Cast>() != nullptr;
}

bool isSoftmaxOfRows(const Operation& operation) {
  const auto* softmax = operation.as<ops::Softmax>();
  return softmax != nullptr && !softmax->log && softmax->axis == operation.result().rank() - 1;
}

constexpr int kLongestChain = 8;

bool reachesSoftmax(Value value) {
  for (int i = 0; i < kLongestChain; ++i) {
    const Operation* user = value.soleUser();
    if (user == nullptr) return false;
    if (isSoftmaxOfRows(*user)) return true;
    if (!isElementwise(*user) && !reshapesBatch(user->result())) return false;
    value = user->result();
  }
  return false;
}

// A NaN guard or a Cast may follow the softmax.
bool isSoftmaxWeights(Value value) {
  const Operation& producer = value.producer();
  const bool isGuard = isElementwise(producer) && producer.operands().size() == 1;
  return isSoftmaxOfRows(isGuard ? producer.operand(0).producer() : producer);
}

// `like`'s batch axes, and then the matrices of `x`.
Shape withBatchOf(Value like, Value x) {
  Shape shape = like.shape();
  std::copy(x.shape().end() - 2, x.shape().end(), shape.end() - 2);
  return shape;
}

// An operand that broadcasts to the batch of `from`, for that of `to`.
Value rebatched(Value x, Value from, Value to) {
  if (x.rank() <= 2) return x;
  return reshape(broadcastTo(x, withBatchOf(from, x)), withBatchOf(to, x));
}

// The product or the elementwise operation, for the batch of `to`.
Value withBatch(const Operation& operation, Value to) {
  Op op = operation.op();
  std::vector<Value> operands = operation.operands();
  if (auto* product = std::get_if<ops::FullyConnected>(&op)) {
    operands[0] = transpose(operands[0], std::exchange(product->permA, {}));
    operands[1] = transpose(operands[1], std::exchange(product->permB, {}));
  }
  for (Value& operand : operands) operand = rebatched(operand, operation.result(), to);
  return operation.graph().add(std::move(op), std::move(operands));
}

bool isBatchedProduct(const Operation& operation) {
  const auto* product = operation.as<ops::FullyConnected>();
  return product != nullptr && product->permResult.empty() && operation.operand(0).rank() > 2 &&
         operation.operand(1).rank() > 2;
}

Rewrite splitAttentionBatch(Operation& root) {
  const Value result = root.result();
  // Reshape(FullyConnected(q, k))  ->  FullyConnected(Reshape(q), Reshape(k))
  if (reshapesBatch(result) && result.rank() > root.operand(0).rank()) {
    const Operation& producer = root.operand(0).producer();
    if (!isBatchedProduct(producer) || !reachesSoftmax(result)) return noMatch();
    return replaced(root, withBatch(producer, result));
  }

  if (root.operands().empty() || !reshapesBatch(root.operand(0))) return noMatch();
  const Value split = root.operand(0).producer().operand(0);
  if (split.rank() <= root.operand(0).rank() || root.operand(0).soleUser() != &root)
    return noMatch();
  // Softmax(Reshape(scores))  ->  Reshape(Softmax(scores))
  if (isSoftmaxOfRows(root) && split.definedBy<ops::FullyConnected>() != nullptr) {
    const Value weights = root.graph().add(ops::Softmax{.axis = split.rank() - 1}, {split});
    return replaced(root, reshape(weights, result.shape()));
  }
  // FullyConnected(Reshape(weights), v)  ->  Reshape(FullyConnected(weights, Reshape(v)))
  const bool isGuard = isElementwise(root) && root.operands().size() == 1;
  const bool isProduct = isBatchedProduct(root) && root.as<ops::FullyConnected>()->permA.empty() &&
                         withBatchOf(result, split) == root.operand(0).shape();
  if ((!isGuard && !isProduct) || !isSoftmaxWeights(split)) return noMatch();
  return replaced(root, reshape(withBatch(root, split), result.shape()));
}

}  // namespace

std::vector<Rule> attentionBatchRules() {
  return {{"split-attention-batch", priority::kFuseEpilogue, splitAttentionBatch}};
}

}  // namespace mir
