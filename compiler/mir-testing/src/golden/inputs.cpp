// Inputs that a model accepts, worked out from what its graph does with them.

#include <algorithm>
#include <random>

#include "mir/golden.h"
#include "mir/support/format.h"
#include "values.h"

namespace mir {
namespace {

using namespace checking;

bool isNamed(const NamedValue& input, std::string_view word) {
  std::string name = input.name;
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return name.find(word) != std::string::npos;
}

// What becomes of an input's elements, as far as they can be followed.
struct Usage {
  std::vector<Dim> indexedExtents;
  bool isCondition = false;
  bool becomesFloat = false;
  bool mustBePositive = false;
};

Usage usageOf(Value input) {
  using enum Function;
  Usage usage;
  std::set<const Operation*> seen;
  std::vector<Value> pending = {input};
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    for (const auto& [user, index] : value.uses()) {
      if (user == nullptr) continue;
      const auto* gather = user->as<ops::Gather>();
      const auto* scatter = user->as<ops::Scatter>();
      const auto position = static_cast<int64_t>(index);
      if (gather != nullptr && index >= 1) {
        usage.indexedExtents.push_back(user->operand(0).extent(gather->axis + position - 1));
        continue;
      }
      if (scatter != nullptr && index >= 2) {
        usage.indexedExtents.push_back(user->operand(0).extent(scatter->axis + position - 2));
        continue;
      }
      const ElementType result = user->result().element();
      usage.isCondition |= result == ElementType::Bool;
      usage.becomesFloat |= isFloat(result) && !isFloat(value.element());
      usage.mustBePositive |= user->is(Log) || user->is(Sqrt) || (user->is(Pow) && index == 0);
      const bool keepsElements =
          isView(user->op()) || gather != nullptr || user->as<ops::Concat>() != nullptr ||
          user->as<ops::Cast>() != nullptr || user->is(Select) || user->is(Add) || user->is(Sub) ||
          user->is(Mul) || user->is(Min) || user->is(Max);
      const bool keepsKind =
          result != ElementType::Bool && isFloat(result) == isFloat(input.element());
      if (!keepsElements || !keepsKind) continue;
      if (seen.insert(user).second) pending.push_back(user->result());
    }
  }
  return usage;
}

bool isMask(const NamedValue& input, const Usage& usage) {
  const ElementType type = input.value.element();
  if (input.value.rank() < 2 || !usage.indexedExtents.empty()) return false;
  if (type == ElementType::Bool || isNamed(input, "mask")) return true;
  const bool isWideInteger = !isFloat(type) && bytesOf(type) >= sizeof(int32_t);
  return isWideInteger && (usage.isCondition || usage.becomesFloat);
}

// How many constraints some sizes break.
struct Violations {
  int hard = 0;  // The model refuses them.
  int soft = 0;  // They test little: a tensor is empty, or sizes agree by being 1.

  bool isNone() const { return hard == 0 && soft == 0; }
  bool isBetterThan(const Violations& other) const {
    return hard != other.hard ? hard < other.hard : soft < other.soft;
  }
};

// Chooses the symbols of the inputs' shapes, by local search.
class SizeSearch {
 public:
  explicit SizeSearch(const Graph& graph) : graph_(graph), conditions_(graph.requirements()) {
    // Small and distinct, so that exchanged axes show. Images must survive being halved five times.
    constexpr int64_t kBatch = 2;
    constexpr std::array<int64_t, 4> kLengths = {11, 7, 5, 13};
    constexpr int64_t kImageSide = 64;
    for (const NamedValue& input : graph.inputs()) {
      for (int64_t axis = 0; axis < input.value.rank(); ++axis) {
        const auto symbol = input.value.extent(axis).symbolName();
        if (!symbol || sizes_.find(*symbol)) continue;
        const bool isBatch = axis == 0 && input.value.rank() > 1;
        sizes_.set(*symbol, isBatch ? kBatch : kLengths[symbols_.size() % kLengths.size()]);
        symbols_.emplace_back(*symbol);
      }
    }
    std::set<std::string> seen;
    for (const Operation* operation : graph.operations()) {
      const bool slides = operation->as<ops::Conv>() != nullptr && operation->result().rank() <= 4;
      for (int64_t axis = 0; axis < operation->result().rank(); ++axis) {
        const Dim& extent = operation->result().extent(axis);
        if (slides && axis >= 2) extent.collectSymbols(spatial_);
        if (extent.isConstant()) continue;
        if (seen.insert(extent.toString()).second)
          preferences_.push_back({1, Requirement::Relation::AtMost, extent, ""});
      }
    }
    for (const std::string& symbol : symbols_) {
      if (spatial_.contains(symbol)) sizes_.set(symbol, kImageSide);
    }
    coverCachesWithMasks();
  }

  Bindings solve() {
    while (improve()) continue;
    for (const Requirement& condition : conditions_) {
      if (!holds(condition))
        fail("no sizes were found for which {} ({}); fix some of them, or give inputs",
             condition.toString(), condition.what);
    }
    return sizes_;
  }

 private:
  // A decoder's mask spans the cache and the new tokens, though few exports say so.
  void coverCachesWithMasks() {
    for (const NamedValue& output : graph_.outputs()) {
      Value present = output.value;
      while (isView(present.producer().op())) present = present.producer().operand(0);
      const auto* concat = present.definedBy<ops::Concat>();
      if (concat == nullptr || present.producer().operand(0).definedBy<ops::Input>() == nullptr)
        continue;
      const Dim& total = present.extent(concat->axis);
      std::set<std::string> parts;
      total.collectSymbols(parts);
      for (const NamedValue& input : graph_.inputs()) {
        if (!isMask(input, usageOf(input.value)) || !total.isBoundBy(sizes_)) continue;
        const auto symbol = input.value.extent(-1).symbolName();
        if (!symbol || parts.contains(std::string(*symbol))) continue;
        sizes_.set(*symbol, total.evaluate(sizes_));
        preferences_.push_back({total, Requirement::Relation::Equal, input.value.extent(-1), ""});
      }
      return;
    }
  }

  bool holdsWithoutBroadcast(const Requirement& condition) const {
    if (!condition.left.isBoundBy(sizes_) || !condition.right.isBoundBy(sizes_)) return true;
    const int64_t left = condition.left.evaluate(sizes_);
    const int64_t right = condition.right.evaluate(sizes_);
    if (condition.relation == Requirement::Relation::AtMost) return left <= right;
    return left == right;
  }

  bool holds(const Requirement& condition) const {
    if (holdsWithoutBroadcast(condition)) return true;
    return condition.relation == Requirement::Relation::BroadcastsTo &&
           condition.left.evaluate(sizes_) == 1;
  }

  Violations violations() const {
    Violations count;
    for (const Requirement& condition : conditions_) {
      if (holdsWithoutBroadcast(condition)) continue;
      if (holds(condition)) {
        ++count.soft;
      } else {
        ++count.hard;
      }
    }
    for (const Requirement& preference : preferences_) {
      if (!holdsWithoutBroadcast(preference)) ++count.soft;
    }
    return count;
  }

  // Changes the one symbol, or all the spatial ones together, that mends the most.
  bool improve() {
    Violations fewest = violations();
    if (fewest.isNone()) return false;
    std::vector<std::set<std::string>> moves = {spatial_};
    for (auto symbol = symbols_.rbegin(); symbol != symbols_.rend(); ++symbol)
      moves.push_back({*symbol});
    const Bindings start = sizes_;
    Bindings best = start;
    for (const int64_t size : candidates()) {
      for (const std::set<std::string>& move : moves) {
        sizes_ = start;
        for (const std::string& symbol : move) {
          if (start.find(symbol)) sizes_.set(symbol, size);
        }
        const Violations count = violations();
        if (count.isBetterThan(fewest)) {
          fewest = count;
          best = sizes_;
        }
      }
    }
    sizes_ = best;
    return best != start;
  }

  // Whatever a condition compares with comes first, and 1 last.
  std::vector<int64_t> candidates() const {
    std::vector<int64_t> sizes;
    for (const Requirement& condition : conditions_) {
      if (holdsWithoutBroadcast(condition) || condition.relation == Requirement::Relation::AtMost)
        continue;
      for (const Dim& side : {condition.right, condition.left}) {
        const int64_t size = side.evaluate(sizes_);
        if (size > 1 && size <= kLargest) sizes.push_back(size);
      }
    }
    constexpr int64_t kFirstDoubled = 512;
    for (int64_t size = 2; size < kFirstDoubled; ++size) sizes.push_back(size);
    for (int64_t size = kFirstDoubled; size <= kLargest; size *= 2) sizes.push_back(size);
    sizes.push_back(1);
    return sizes;
  }

  static constexpr int64_t kLargest = 1 << 15;

  const Graph& graph_;
  std::vector<Requirement> conditions_;
  std::vector<Requirement> preferences_;
  std::vector<std::string> symbols_;
  std::set<std::string> spatial_;
  Bindings sizes_;
};

// Each row starts with ones. Every other one, from the last, ends in padding.
void fillMask(Tensor& mask, std::mt19937_64& random) {
  const int64_t length = mask.shape().back();
  const int64_t lastRow = mask.size() / length - 1;
  const Scalar one = castScalar(Scalar::ofInteger(1), ElementType::I64, mask.element());
  for (int64_t row = lastRow; row >= 0; --row) {
    const bool isPadded = (lastRow - row) % 2 == 0 && length > 2;
    const int64_t padding = isPadded ? 1 + random() % (length / 3) : 0;
    for (int64_t i = 0; i < length - padding; ++i) mask.set(row * length + i, one);
  }
}

// What an integer input's elements must stay below, if anything. An index lies within all that it
// indexes, and a byte is a pixel or a quantised number.
std::optional<int64_t> limitOf(ElementType element, const Usage& usage, const Bindings& sizes) {
  constexpr int kLargestShift = 62;
  std::optional<int64_t> limit;
  if (bytesOf(element) == 1) limit = int64_t{1} << bitsOf(element);
  for (const Dim& extent : usage.indexedExtents) {
    const int64_t size = extent.isBoundBy(sizes) ? std::max<int64_t>(extent.evaluate(sizes), 1) : 1;
    const int64_t most = int64_t{1} << std::min(bitsOf(element) - 1, kLargestShift);
    limit = std::min({limit.value_or(size), size, most});
  }
  return limit;
}

// Uniform in [0, 1), from a draw's top 53 bits. The standard's distributions differ between
// libraries, and its engines don't.
double uniform(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

Tensor makeInput(const NamedValue& input, const Bindings& sizes, std::mt19937_64& random) {
  const Type& type = input.value.type();
  if (type.container != Container::None)
    fail("input {} is a {}, which can't be made up; give inputs", quote(input.name),
         type.toString());
  Tensor tensor(type.element, evaluate(type.shape, sizes));
  if (tensor.size() == 0) return tensor;
  const Usage usage = usageOf(input.value);
  if (isMask(input, usage)) {
    fillMask(tensor, random);
    return tensor;
  }
  const std::optional<int64_t> limit = limitOf(type.element, usage, sizes);
  const bool isPositive = usage.mustBePositive || type.rank() == 0;
  const bool holdsPositions = isNamed(input, "position") && type.rank() > 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (isFloat(type.element)) {
      const double unit = uniform(random);
      tensor.set(i, Scalar::ofReal(isPositive ? 0.25 + unit : 2 * unit - 1));
    } else if (holdsPositions) {
      const int64_t position = i % tensor.shape().back();
      tensor.set(i, Scalar::ofInteger(limit ? position % *limit : position));
    } else if (type.element == ElementType::Bool) {
      tensor.set(i, Scalar::ofInteger(static_cast<int64_t>(random() % 2)));
    } else {
      // Any other integer may be a length, a count or a divisor.
      const uint64_t value = limit ? random() % *limit : 1 + random() % 3;
      tensor.set(i, Scalar::ofInteger(static_cast<int64_t>(value)));
    }
  }
  return tensor;
}

}  // namespace

std::vector<Tensor> makeInputs(const Graph& graph, uint64_t seed) {
  const Bindings sizes = SizeSearch(graph).solve();
  std::mt19937_64 random(seed);
  Tensors inputs;
  for (const NamedValue& input : graph.inputs()) inputs.push_back(makeInput(input, sizes, random));
  return inputs;
}

}  // namespace mir
