#include "ops/attributes.h"

#include <algorithm>
#include <bit>

#include "dims/algebra.h"
#include "mir/graph.h"
#include "mir/ir/functions.h"
#include "mir/ops/traits.h"
#include "mir/support/fork.h"
#include "mir/support/format.h"

namespace mir {
namespace {

FieldPointer pointerTo(ops::Reduction& field) {
  static constexpr std::array<std::string_view, 5> kWords = {"sum", "mean", "product", "min",
                                                             "max"};
  return Choice{reinterpret_cast<uint8_t*>(&field), kWords};
}

FieldPointer pointerTo(ops::Pooling& field) {
  static constexpr std::array<std::string_view, 4> kWords = {"max", "sum", "mean", "padded_mean"};
  return Choice{reinterpret_cast<uint8_t*>(&field), kWords};
}

FieldPointer pointerTo(auto& field) { return &field; }

// For reading only: `fields` has no const form, so that each op lists its attributes once.
std::vector<Field> readFields(const Op& op) { return fieldsOf(const_cast<Op&>(op)); }

size_t combine(size_t seed, size_t value) { return (seed ^ value) * 0x100000001B3 + (seed >> 29); }

size_t hashBytes(const void* data, size_t bytes) {
  return std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
}

size_t hashField(const FieldPointer& pointer) {
  // A sample is enough to tell weights apart, and leaves the rest of their pages unread.
  static constexpr size_t kSampleBytes = 4096;
  return std::visit(
      Overloaded{
          [](const Choice& choice) { return size_t{*choice.index}; },
          [](Extents* list) { return hashBytes(list->data(), list->size() * sizeof(int64_t)); },
          [](Dim* dim) { return hashOf(*dim); },
          [](std::vector<Dim>* list) {
            size_t hash = list->size();
            for (const Dim& dim : *list) hash = combine(hash, hashOf(dim));
            return hash;
          },
          [](Tensor* tensor) {
            return combine(tensor->size(),
                           hashBytes(tensor->data(), std::min(tensor->byteSize(), kSampleBytes)));
          },
          [](Formula* formula) { return formula->instructions().size(); },
          [](Type* type) { return type->shape.size(); },
          [](std::vector<Type>* types) { return types->size(); },
          [](Body* body) { return std::hash<Body>()(*body); },
          [](auto* plain) { return hashBytes(plain, sizeof *plain); },
      },
      pointer);
}

template <size_t... kIndex>
std::array<Op, sizeof...(kIndex)> defaultOps(std::index_sequence<kIndex...> /*indices*/) {
  return {Op(std::in_place_index<kIndex>)...};
}

}  // namespace

std::vector<Field> fieldsOf(Op& op) {
  std::vector<Field> fields;
  const auto add = [&](std::string_view name, auto& field) {
    fields.push_back({name, pointerTo(field)});
  };
  std::visit([&](auto& attributes) { attributes.fields(add); }, op);
  return fields;
}

std::string_view nameOf(const Op& op) {
  if (const auto* apply = std::get_if<ops::Apply>(&op)) return nameOf(apply->function);
  return std::visit([](const auto& attributes) { return attributes.kName; }, op);
}

std::optional<Op> opNamed(std::string_view name) {
  // Neither a fork nor the end of the process may catch another thread using it.
  const ForkDelay delay;
  static const auto& kDefaults =
      *new auto(defaultOps(std::make_index_sequence<std::variant_size_v<Op>>()));
  for (const Op& op : kDefaults) {
    if (nameOf(op) == name) return op;
  }
  if (const std::optional<Function> function = functionNamed(name)) return ops::Apply{*function};
  return std::nullopt;
}

bool sameValue(const FieldPointer& a, const FieldPointer& b) {
  return std::visit(
      Overloaded{
          [&](const Choice& choice) { return *choice.index == *std::get<Choice>(b).index; },
          [&](double* real) {
            return Scalar::ofReal(*real) == Scalar::ofReal(*std::get<double*>(b));
          },
          [&]<class T>(T* field) { return *field == *std::get<T*>(b); },
      },
      a);
}

bool sameOp(const Op& a, const Op& b) {
  if (nameOf(a) != nameOf(b)) return false;
  const std::vector<Field> left = readFields(a);
  const std::vector<Field> right = readFields(b);
  return std::equal(left.begin(), left.end(), right.begin(),
                    [](const Field& x, const Field& y) { return sameValue(x.pointer, y.pointer); });
}

size_t hashOf(const Op& op) {
  size_t hash = std::hash<std::string_view>()(nameOf(op));
  for (const Field& field : readFields(op)) hash = combine(hash, hashField(field.pointer));
  return hash;
}

std::vector<Dim*> dimsOf(Op& op) {
  std::vector<Dim*> dims;
  const auto addAll = [&](std::vector<Dim>& list) {
    for (Dim& dim : list) dims.push_back(&dim);
  };
  for (const Field& field : fieldsOf(op)) {
    if (const auto* dim = std::get_if<Dim*>(&field.pointer)) dims.push_back(*dim);
    if (const auto* list = std::get_if<std::vector<Dim>*>(&field.pointer)) addAll(**list);
    if (const auto* type = std::get_if<Type*>(&field.pointer)) addAll((*type)->shape);
    if (const auto* types = std::get_if<std::vector<Type>*>(&field.pointer)) {
      for (Type& type : **types) addAll(type.shape);
    }
  }
  return dims;
}

std::vector<Body> bodiesOf(const Op& op) {
  std::vector<Body> bodies;
  for (const Field& field : readFields(op)) {
    if (const auto* body = std::get_if<Body*>(&field.pointer)) bodies.push_back(**body);
  }
  return bodies;
}

const Formula* formulaHeldBy(const Op& op) {
  for (const Field& field : readFields(op)) {
    if (const auto* formula = std::get_if<Formula*>(&field.pointer)) return *formula;
  }
  return nullptr;
}

Op withBodies(Op op, const std::function<Graph(const Graph&)>& change) {
  for (const Field& field : fieldsOf(op)) {
    if (const auto* body = std::get_if<Body*>(&field.pointer))
      **body = std::make_shared<Graph>(change(***body));
  }
  return op;
}

bool isStatic(Op op) {
  if (isDynamic(op) || isControlFlow(op) || kindOf(op) == OpKind::Random) return false;
  const std::vector<Dim*> dims = dimsOf(op);
  return std::all_of(dims.begin(), dims.end(), [](const Dim* dim) { return dim->isConstant(); });
}

Op substitute(Op op, const Bindings& bindings) {
  const std::span<const Dim> defined = definitionsOf(op);
  for (Dim* dim : dimsOf(op)) {
    if (std::find(defined.begin(), defined.end(), *dim) == defined.end())
      *dim = dim->substitute(bindings);
  }
  return withBodies(std::move(op), [&](const Graph& body) { return body.clone(bindings); });
}

}  // namespace mir
