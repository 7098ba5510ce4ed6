#include <algorithm>
#include <unordered_map>

#include "mir/dims/limits.h"
#include "mir/ir/axes.h"
#include "mir/ops/traits.h"
#include "mir/passes/cast_placement.h"
#include "mir/plan/memory_plan.h"
#include "mir/support/format.h"
#include "plan/slots.h"
#include "plan/views.h"

namespace mir {
namespace {

Axes rowMajor(const Type& type) { return identityPermutation(type.rank()); }

Dim bytesOf(const Type& type) {
  if (type.container != Container::None) return 0;
  return product(type.shape) * static_cast<int64_t>(bytesOf(type.element));
}

size_t positionOf(const std::vector<NamedValue>& values, const std::string& name,
                  std::string_view role) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].name == name) return i;
  }
  fail("the model has no {} named {}", role, quote(name));
}

bool isGraphOutput(Value value) {
  return std::any_of(value.uses().begin(), value.uses().end(),
                     [](const Use& use) { return use.user == nullptr; });
}

// Such a Reshape is a view of any layout.
bool onlyChangesUnitAxes(const Operation& reshape) {
  Shape from = reshape.operand(0).shape();
  Shape to = reshape.result().shape();
  std::erase(from, 1);
  std::erase(to, 1);
  return from == to;
}

std::optional<Axes> orderWantedDownstream(Value value, int depth = 0);

// A GatherSum is slow to transpose, so the first of a chain, whose result is the smallest, does.
bool feedsRowMajorSum(Value value, int depth) {
  constexpr int kDeepest = 4;
  const Operation* user = value.soleUser();
  if (depth == kDeepest || user == nullptr || user->as<ops::GatherSum>() == nullptr) return false;
  const std::optional<Axes> order = orderWantedDownstream(user->result(), depth + 1);
  return user->operand(0) == value && order && isIdentity(*order);
}

// The order in which to write `value` so that the Reshape or the graph output that it reaches
// through Transposes is dense, and needs no copy.
std::optional<Axes> orderWantedDownstream(Value value, int depth) {
  constexpr size_t kLongestChain = 8;
  std::vector<Value> chain = {value};
  size_t end = 0;
  while (chain.size() < kLongestChain) {
    const Operation* user = chain.back().soleUser();
    if (user == nullptr ||
        (user->as<ops::Transpose>() == nullptr && user->as<ops::Reshape>() == nullptr))
      break;
    chain.push_back(user->result());
    if (user->as<ops::Reshape>() != nullptr && !onlyChangesUnitAxes(*user)) end = chain.size();
  }
  if (isGraphOutput(chain.back()) || feedsRowMajorSum(chain.back(), depth)) end = chain.size();
  if (end == 0) return std::nullopt;

  std::optional<View> view = denseView(0, chain[end - 1].type(), rowMajor(chain[end - 1].type()));
  for (size_t i = end - 1; i > 0 && view; --i) {
    const auto* transpose = chain[i].definedBy<ops::Transpose>();
    view = transpose != nullptr ? transposeView(*view, inverse(transpose->perm))
                                : reshapeView(*view, chain[i - 1].shape());
  }
  return view ? std::optional(view->order()) : std::nullopt;
}

// Whether it is a Concat that writes straight into its place in another, as when a picture is
// padded along two axes. Their axes rise, which keeps a nest shallow.
bool isInnerConcat(Value value) {
  const auto* inner = value.definedBy<ops::Concat>();
  if (inner == nullptr || !value.hasOneUse() || value.soleUser() == nullptr) return false;
  const Operation& user = *value.soleUser();
  const auto* outer = user.as<ops::Concat>();
  // The outer one needs a step of its own, at which it is complete.
  const auto isPlain = [](Value part) { return part.definedBy<ops::Concat>() == nullptr; };
  return outer != nullptr && outer->axis > inner->axis &&
         std::any_of(user.operands().begin(), user.operands().end(), isPlain);
}

// Still without its views.
Step stepFor(const Operation& operation) {
  const bool isAttention = operation.as<ops::RaggedAttention>() != nullptr;
  const std::string_view kind = isAttention ? ops::Attention::kName : nameOf(operation.op());
  return {.kind = std::string(kind), .op = operation.op(), .origin = &operation};
}

class Planner {
 public:
  explicit Planner(const LayoutPolicy& policy) : policy_(policy) {}

  MemoryPlan plan(const Graph& graph, std::span<const Tie> ties) && {
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      defineDense(graph.inputs()[i].value, Buffer::Kind::Input, i);
    }
    for (const Tie& tie : ties) defineCache(graph, tie);
    for (const Operation* operation : graph.operations()) place(*operation);
    plan_.outputBuffers.resize(graph.outputs().size());
    for (const MemoryPlan::Cache& cache : plan_.caches)
      plan_.outputBuffers[cache.output] = cache.input;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const auto isThis = [&](const MemoryPlan::Cache& cache) { return cache.output == i; };
      if (std::none_of(plan_.caches.begin(), plan_.caches.end(), isThis))
        deliver(graph.outputs()[i].value, i);
    }
    if (plan_.isStaged && !ties.empty())
      fail("outputs can't be tied in a model with control flow or data-dependent shapes");
    plan_.views = std::move(views_);
    assignSlots(plan_);
    return std::move(plan_);
  }

 private:
  const View& viewOf(Value value) const { return views_.at(value.output()); }

  View allocate(const Type& type, const Axes& order) {
    plan_.buffers.push_back({.bytes = bytesOf(type), .stage = stage_});
    return denseView(plan_.buffers.size() - 1, type, order);
  }

  void defineDense(Value value, Buffer::Kind kind, size_t index = 0) {
    plan_.buffers.push_back({.kind = kind,
                             .index = index,
                             .bytes = bytesOf(value.type()),
                             .source = &value.producer(),
                             .stage = stage_});
    if (value.type().container != Container::None) plan_.isStaged = true;
    views_[value.output()] =
        denseView(plan_.buffers.size() - 1, value.type(), rowMajor(value.type()));
  }

  void defineCache(const Graph& graph, const Tie& tie) {
    const size_t input = positionOf(graph.inputs(), tie.input, "input");
    const size_t output = positionOf(graph.outputs(), tie.output, "output");
    const Value past = graph.inputs()[input].value;
    const Value present = graph.outputs()[output].value;
    const auto* concat = present.definedBy<ops::Concat>();
    const bool grows = concat != nullptr || present.definedBy<ops::UpdateCache>() != nullptr;
    if (!grows || present.producer().operand(0) != past) {
      fail("output {} can't be tied to input {}, because it is not that input with more appended",
           quote(tie.output), quote(tie.input));
    }
    for (const MemoryPlan::Cache& cache : plan_.caches) {
      if (cache.input == input) fail("input {} is tied twice", quote(tie.input));
    }
    // An update may overwrite the past.
    if (concat == nullptr && !past.hasOneUse())
      fail("input {} can't be tied, because more than its update reads it", quote(tie.input));
    const int64_t axis = concat != nullptr ? concat->axis : 2;
    plan_.caches.push_back({input, output, axis});
    Type room = present.type();
    room.shape[axis] = Dim::symbol(std::string(kCapacitySymbol));
    View view = denseView(viewOf(past).buffer, room, rowMajor(room));
    view.type = past.type();
    views_[past.output()] = view;
    view.type = present.type();
    views_[present.output()] = view;
  }

  void copy(const View& from, const View& to, const Operation& origin, std::string kind = "Copy") {
    Formula identity;
    identity.cast(identity.operand(0, from.type.element), to.type.element);
    plan_.steps.push_back({.kind = std::move(kind),
                           .op = ops::Elementwise{identity},
                           .operands = {from},
                           .results = {to},
                           .origin = &origin});
  }

  // Several readers that want the same layout share one copy.
  View denseCopy(Value value, const Axes& order, const Operation& reader) {
    std::vector<View>& copies = copies_[value.output()];
    for (const View& earlier : copies) {
      if (earlier.isDense(order)) return earlier;
    }
    copies.push_back(allocate(value.type(), order));
    copy(viewOf(value), copies.back(), isView(value.producer().op()) ? value.producer() : reader);
    return copies.back();
  }

  void place(const Operation& operation) {
    switch (kindOf(operation.op())) {
      case OpKind::Given:
        // The inputs have been placed first.
        if (operation.as<ops::Constant>() != nullptr)
          defineDense(operation.result(), Buffer::Kind::Constant);
        return;
      case OpKind::Table:
        return defineDense(operation.result(), Buffer::Kind::Table);
      case OpKind::View:
        views_[operation.result().output()] = placeView(operation);
        return;
      case OpKind::Kernel:
      case OpKind::Random:
        if (isInnerConcat(operation.result())) return;
        if (operation.as<ops::Concat>() != nullptr) return placeConcat(operation);
        if (isAbsorbedCast(operation)) {
          views_[operation.result().output()] = viewOf(operation.operand(0));
          return;
        }
        return placeKernel(operation);
      case OpKind::Recurrent:
      case OpKind::Dynamic:
      case OpKind::Control:
        return placeControl(operation);
    }
  }

  // Offsets and strides build on those of earlier views, and a copy starts them afresh.
  static std::optional<View> tryViewThrough(const View& source, const Op& op) {
    try {
      return viewThrough(source, op);
    } catch (const DimLimitError&) {
      return std::nullopt;
    }
  }

  View placeView(const Operation& operation) {
    const Value source = operation.operand(0);
    if (std::optional<View> view = tryViewThrough(viewOf(source), operation.op())) {
      view->offset = abbreviated(view->offset);
      return *view;
    }
    if (operation.as<ops::Reshape>() != nullptr) {
      // A channels-last picture stays so when it is enlarged.
      const Axes order = orderForReshape(viewOf(source), operation.result().shape());
      if (tryViewThrough(denseView(0, source.type(), order), operation.op()))
        return viewThrough(denseCopy(source, order, operation), operation.op()).value();
    }
    return viewThrough(denseCopy(source, rowMajor(source.type()), operation), operation.op())
        .value();
  }

  Axes suggestOrder(const Operation& operation) const {
    const Value result = operation.result();
    if (std::optional<Axes> order = orderWantedDownstream(storedFormOf(result))) return *order;
    const ResultLayout layout = resultLayoutOf(operation.op());
    if (layout == ResultLayout::RowMajor) return rowMajor(result.type());
    std::span<const Value> followed = operation.operands();
    if (layout == ResultLayout::OfFirstOperand) followed = followed.first(1);
    if (const auto* sum = operation.as<ops::GatherSum>()) return orderOfGatherSum(*sum, operation);
    const View* largest = nullptr;
    for (const Value operand : followed) {
      const View& view = leadingViewOf(operand);
      if (operand.rank() != result.rank()) continue;
      if (largest == nullptr || storedElements(view) > storedElements(*largest)) largest = &view;
    }
    return largest != nullptr ? largest->order() : rowMajor(result.type());
  }

  // An axis that is contiguous in the data, and that no index replaces, stays innermost.
  Axes orderOfGatherSum(const ops::GatherSum& op, const Operation& operation) const {
    Axes order = rowMajor(operation.result().type());
    const int64_t innermost = viewOf(operation.operand(0)).order().back();
    if (innermost < op.axis)
      std::rotate(order.begin() + innermost, order.begin() + innermost + 1, order.end());
    return order;
  }

  // An inner Concat has no view yet, so its largest part stands for it.
  const View& leadingViewOf(Value value) const {
    if (!isInnerConcat(value)) return viewOf(value);
    const View* largest = nullptr;
    for (const Value part : value.producer().operands()) {
      const View& view = leadingViewOf(part);
      if (largest == nullptr || storedElements(view) > storedElements(*largest)) largest = &view;
    }
    return *largest;
  }

  static double storedElements(const View& view) {
    double count = 1;
    for (size_t axis = 0; axis < view.strides.size(); ++axis) {
      if (view.strides[axis] != 0) count *= view.type.shape[axis].estimate();
    }
    return count;
  }

  void placeConcat(const Operation& operation) {
    // A cache already has its view, and its first part is already in place.
    const Value result = operation.result();
    const bool isCache = views_.contains(result.output());
    if (!isCache) views_[result.output()] = allocate(result.type(), suggestOrder(operation));
    copyParts(operation, isCache ? 1 : 0);
  }

  void copyParts(const Operation& concat, size_t firstPart) {
    const int64_t axis = concat.as<ops::Concat>()->axis;
    const View whole = viewOf(concat.result());
    Dim start = firstPart > 0 ? concat.operand(0).extent(axis) : 0;
    std::vector<std::pair<View, View>> copies;
    for (const Value part : std::span(concat.operands()).subspan(firstPart)) {
      const View to = sliceView(whole, {axis, start, part.extent(axis)});
      if (isInnerConcat(part)) {
        views_[part.output()] = to;
        copyParts(part.producer(), 0);
      } else {
        View from = viewOf(part);
        from.type.shape = to.type.shape;
        copies.emplace_back(from, to);
      }
      start = abbreviated(start + part.extent(axis));
    }
    for (const auto& [from, to] : copies) copy(from, to, concat, "Concat");
  }

  // Written out, the offsets of n parts or nested slices with unrelated sizes would have n * n / 2
  // terms.
  Dim abbreviated(const Dim& sum) {
    constexpr size_t kMostTerms = 16;
    if (sizeOf(sum).terms <= kMostTerms) return sum;
    Dim symbol = Dim::symbol(fmt::format("(sum {})", plan_.abbreviations.size()));
    plan_.abbreviations.push_back({.symbol = symbol, .value = sum, .stage = stage_});
    return symbol;
  }

  void placeKernel(const Operation& operation) {
    Step step = stepFor(operation);
    for (size_t i = 0; i < operation.operands().size(); ++i) {
      const Value operand = operation.operand(i);
      const std::optional<Axes> order = policy_.operandOrder(operation, i, viewOf(operand));
      step.operands.push_back(order ? denseCopy(operand, *order, operation) : viewOf(operand));
    }
    for (size_t i = 0; i < operation.resultCount(); ++i) {
      const Value result = operation.result(i);
      const Axes order = i == 0 ? policy_.resultOrder(operation, suggestOrder(operation))
                                : rowMajor(result.type());
      // A cache already has its view.
      if (!views_.contains(result.output()))
        views_[result.output()] = allocate(storedFormOf(result).type(), order);
      step.results.push_back(viewOf(result));
    }
    normalise(step);
    plan_.steps.push_back(std::move(step));
  }

  // These take and give whole dense tensors, except that a Scan's slices may lie at any distance.
  void placeControl(const Operation& operation) {
    Step step = stepFor(operation);
    const auto* scan = operation.as<ops::Scan>();
    for (const Value operand : operation.operands()) {
      const int64_t position = std::ssize(step.operands);
      const bool isScanned =
          scan != nullptr && position >= scan->states && position < scan->states + scan->scanned;
      const View piece = isScanned ? sliceView(viewOf(operand), {0, 0, 1}) : viewOf(operand);
      const Axes order = rowMajor(operand.type());
      step.operands.push_back(piece.isDense(order) ? viewOf(operand)
                                                   : denseCopy(operand, order, operation));
    }
    if (scan == nullptr) {
      plan_.isStaged = true;
      ++stage_;
    }
    for (size_t i = 0; i < operation.resultCount(); ++i) {
      defineDense(operation.result(i),
                  scan != nullptr ? Buffer::Kind::Scratch : Buffer::Kind::Held);
      step.results.push_back(viewOf(operation.result(i)));
    }
    plan_.steps.push_back(std::move(step));
  }

  // A kernel writes straight into the caller's output whenever the output is all of its buffer.
  void deliver(Value value, size_t index) {
    View view = viewOf(value);
    plan_.outputBuffers[index] = view.buffer;
    if (view.type.container != Container::None) return;
    const Buffer& held = plan_.buffers[view.buffer];
    if (held.kind != Buffer::Kind::Scratch || view.offset != 0 ||
        !view.isDense(rowMajor(view.type)) || held.bytes != bytesOf(view.type)) {
      view = allocate(value.type(), rowMajor(value.type()));
      copy(viewOf(value), view, value.producer());
    }
    plan_.buffers[view.buffer].kind = Buffer::Kind::Output;
    plan_.buffers[view.buffer].index = index;
    plan_.outputBuffers[index] = view.buffer;
  }

  const LayoutPolicy& policy_;
  MemoryPlan plan_;
  size_t stage_ = 0;
  std::unordered_map<const Output*, View> views_;
  std::unordered_map<const Output*, std::vector<View>> copies_;
};

}  // namespace

const Tensor* Plan::constantBehind(const View& view) const {
  const Buffer& buffer = memoryOf(*this).buffers[view.buffer];
  return buffer.kind == Buffer::Kind::Constant ? &buffer.source->as<ops::Constant>()->value
                                               : nullptr;
}

MemoryPlan makePlan(const Graph& graph, const LayoutPolicy& policy, std::span<const Tie> ties) {
  return Planner(policy).plan(graph, ties);
}

}  // namespace mir
