#include "translation/model_state.h"

#include <algorithm>

#include "mir/ops/traits.h"
#include "mir/support/format.h"
#include "reading/model_file.h"
#include "shape_inference/constant_evaluation.h"

namespace mir::onnx {
namespace {

constexpr size_t kMostNodes = 2'000'000;

// Counts the nodes that there would be if each call were replaced by its function's nodes.
class InlinedNodeCounter {
 public:
  explicit InlinedNodeCounter(const ConverterTable& table) : table_(table) {}

  size_t count(const google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes, int depth = 0) {
    checkNesting(depth);
    size_t total = 0;
    for (const proto::NodeProto& node : nodes) {
      ++total;
      for (const proto::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) total += count(attribute.g().node(), depth + 1);
      }
      if (const LocalFunction* function = table_.findFunction(node))
        total += count(*function->proto, depth + 1);
      if (total > kMostNodes)
        fail("the model expands to more than the limit of {} nodes", kMostNodes);
    }
    return total;
  }

 private:
  size_t count(const proto::FunctionProto& function, int depth) {
    const auto [known, isNew] = sizes_.try_emplace(&function);
    if (isNew) known->second = count(function.node(), depth);
    if (!known->second)
      fail("function {} calls itself, which ONNX forbids", quote(function.name()));
    return *known->second;
  }

  const ConverterTable& table_;
  // A function's size is empty while it is being counted.
  std::map<const proto::FunctionProto*, std::optional<size_t>> sizes_;
};

// Whether the two are the same value, or the same few operations on the same values.
bool computeTheSame(Value a, Value b, int& budget) {
  if (a == b) return true;
  --budget;
  if (budget <= 0) return false;
  const Operation& left = a.producer();
  const Operation& right = b.producer();
  if (left.as<ops::Input>() != nullptr || left.resultCount() != 1) return false;
  if (a.type() != b.type() || !sameOp(left.op(), right.op())) return false;
  const auto operandsAgree = [&](Value x, Value y) { return computeTheSame(x, y, budget); };
  return std::equal(left.operands().begin(), left.operands().end(), right.operands().begin(),
                    right.operands().end(), operandsAgree);
}

}  // namespace

ModelState::ModelState(const proto::ModelProto& model, TensorDecoder tensors,
                       const ImportOptions& options, std::optional<GuardPlacement> guards)
    : table_(model, options.converters),
      tensors_(std::move(tensors)),
      hasPinnedShapes_(!options.pinnedShapes.empty()),
      guards_(guards) {
  table_.checkCoverage(model.graph());
  // A loop's body is lowered two or three times, and so are the loops within it.
  constexpr size_t kRepeats = 128;
  constexpr size_t kSpare = 10'000;
  const size_t inlinedNodes = InlinedNodeCounter(table_).count(model.graph().node());
  nodesLeft_ = 2 * kMostNodes;
  // Examples may call for unrolling a loop, however many trips it makes.
  if (!guards) nodesLeft_ = std::min(nodesLeft_, kSpare + kRepeats * inlinedNodes);
}

void ModelState::countNodes(size_t count) {
  nodesLeft_ -= std::min(count, nodesLeft_);
  if (nodesLeft_ == 0) failMalformed("nested loops or functions expand the model past the limit");
}

const Operation& ModelState::addOrReuse(Op op, std::vector<Value> operands) {
  constexpr size_t kMostCompared = 256;
  Graph& graph = operands.at(0).graph();
  const std::span<const Value> definers = graph.definers();
  for (const Value result : definers.last(std::min(definers.size(), kMostCompared))) {
    const Operation& earlier = result.producer();
    int budget = 64;
    const auto agree = [&](Value a, Value b) { return computeTheSame(a, b, budget); };
    if (earlier.op().index() == op.index() &&
        std::equal(operands.begin(), operands.end(), earlier.operands().begin(),
                   earlier.operands().end(), agree)) {
      return earlier;
    }
  }
  if (hasPinnedShapes_) {
    for (const Value operand : operands) {
      for (std::string& name : inputDependenciesOf(operand))
        measuredInputs_.insert(std::move(name));
    }
  }
  return graph.add(std::move(op), std::move(operands)).producer();
}

ItemShapes ModelState::itemShapesOf(Value value) const {
  if (value.type().container == Container::None) return ItemShapes::of(value.shape());
  const auto found = itemShapes_.find(value.output());
  return found != itemShapes_.end() ? found->second : ItemShapes::ofUnknownRank();
}

void ModelState::setItemShapes(Value value, ItemShapes shapes) {
  if (value.type().container != Container::None) itemShapes_[value.output()] = std::move(shapes);
}

}  // namespace mir::onnx
