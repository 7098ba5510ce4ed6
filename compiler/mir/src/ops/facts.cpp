// Answers each question about an Op from its Facts, and checks that every op has all of them.

#include <algorithm>
#include <utility>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "ops/families/containers.h"
#include "ops/families/control.h"
#include "ops/families/elementwise.h"
#include "ops/families/indexing.h"
#include "ops/families/integer_layers.h"
#include "ops/families/products.h"
#include "ops/families/reductions.h"
#include "ops/families/selection.h"
#include "ops/families/sources.h"
#include "ops/families/transforms.h"
#include "ops/families/views.h"
#include "ops/families/windows.h"

namespace mir {
namespace {

template <class T>
concept HasKind = requires {
  OpKind{Facts<T>::kKind};
};
template <class T>
concept HasTypeRule = requires(const T& op, TypeChecker& check) {
  Facts<T>::type(op, check);
};
template <class T>
concept HasCost = requires(const T& op, const OpSizes& sizes) {
  Cost{Facts<T>::cost(op, sizes)};
};
template <class T>
concept HasRounding = requires(const T& op, Shapes in) {
  Rounding{Facts<T>::rounding(op, in)};
};
template <class T>
concept HasLayout = requires {
  ResultLayout{Facts<T>::kLayout};
};
template <class T>
concept DescribesFormula = requires(ElementType first) {
  Facts<T>::kFirstExtraOperand;
  Facts<T>::kEpilogue;
  Facts<T>::rawElement(first);
};
template <class T>
concept HasEpilogue = std::is_member_object_pointer_v<decltype(Facts<T>::kEpilogue)>;
template <class T>
concept CanUnfuse = requires {
  &Facts<T>::unfuse;
};

template <class T>
concept IsKernel = Facts<T>::kKind == OpKind::Kernel || Facts<T>::kKind == OpKind::Random;
template <class T>
concept RoundsAsUnfused = requires(const T& op, Shapes in) {
  { Facts<T>::rounding(op, in) } -> std::same_as<rounding::AsUnfused>;
};

// It is never called: compiling it is the check.
template <class T>
void checkFacts(T& op) {
  static_assert(HasKind<T>, "the op's Facts lack kKind");
  static_assert(HasTypeRule<T>, "the op's Facts lack its type rule");
  static_assert(HasCost<T>, "the op's Facts lack its cost");
  static_assert(HasRounding<T>, "the op's Facts lack its rounding");
  static_assert(HasLayout<T> || !IsKernel<T>, "a kernel's Facts lack kLayout");
  static_assert(CanUnfuse<T> == RoundsAsUnfused<T>, "unfuse and AsUnfused go together");
  op.fields([]<class Field>(std::string_view /*name*/, Field& /*field*/) {
    static_assert(DescribesFormula<T> || !std::is_same_v<Field, Formula>,
                  "the op's Facts lack kFirstExtraOperand, kEpilogue or rawElement");
  });
}

[[maybe_unused]] void checkAllFacts(Op& op) {
  std::visit([](auto& attributes) { checkFacts(attributes); }, op);
}

// Refuses a shape that is too large whatever its symbols turn out to be.
void checkSize(const Type& type) {
  constexpr int64_t kMostElements = int64_t{1} << 36;
  Extents known;
  for (const Dim& extent : type.shape) known.push_back(extent.constant().value_or(1));
  if (const int64_t count = elementCount(known); count > kMostElements) {
    fail("{} is too large: it would take {} of memory, and a tensor may have at most 2^36 elements",
         type.toString(), humanBytes(static_cast<double>(count * bytesOf(type.element))));
  }
}

void checkDefinition(const Dim& symbol, std::span<const Type> results) {
  const auto hasIt = [&](const Type& type) {
    return std::count(type.shape.begin(), type.shape.end(), symbol) > 0;
  };
  if (!symbol.symbolName() || std::none_of(results.begin(), results.end(), hasIt))
    fail("{} can't be defined, because it is not a symbol in a result's shape", symbol.toString());
}

}  // namespace

OpKind kindOf(const Op& op) {
  return std::visit([]<class T>(const T& /*op*/) { return Facts<T>::kKind; }, op);
}

bool isView(const Op& op) { return kindOf(op) == OpKind::View; }

ResultLayout resultLayoutOf(const Op& op) {
  const auto ask = []<class T>(const T& /*op*/) -> ResultLayout {
    if constexpr (IsKernel<T>) return Facts<T>::kLayout;
    fail("{} is not a kernel", T::kName);
  };
  return std::visit(ask, op);
}

std::vector<Type> inferTypes(const Op& op, std::span<const Type> operands,
                             std::vector<Requirement>& requirements) {
  if (!isDynamic(op) && !isControlFlow(op)) checkArrays(operands);
  TypeChecker checker(operands, requirements);
  const auto applyRule = [&]<class T>(const T& attributes) {
    return std::vector<Type>{Facts<T>::type(attributes, checker)};
  };
  std::vector<Type> results = std::visit(applyRule, op);
  if (results.empty()) fail("{} needs a result", nameOf(op));
  for (const Dim& symbol : definitionsOf(op)) checkDefinition(symbol, results);
  for (const Type& result : results) checkSize(result);
  return results;
}

Cost costOf(const Op& op, const OpSizes& sizes) {
  const auto ask = [&]<class T>(const T& attributes) { return Facts<T>::cost(attributes, sizes); };
  Cost cost = std::visit(ask, op);
  if (const Formula* epilogue = epilogueOf(op)) cost.flops += sizes.ofResult() * flopsOf(*epilogue);
  return cost;
}

Rounding roundingOf(const Op& op, std::span<const Extents> operands) {
  const auto ask = [&]<class T>(const T& attributes) -> Rounding {
    return Facts<T>::rounding(attributes, operands);
  };
  return std::visit(ask, op);
}

std::span<const Dim> definitionsOf(const Op& op) {
  const auto ask = []<class T>(const T& attributes) -> std::span<const Dim> {
    if constexpr (requires { attributes.defines; }) {
      static_assert(Facts<T>::kKind == OpKind::Dynamic || Facts<T>::kKind == OpKind::Control,
                    "an op that defines symbols must end a stage");
      return attributes.defines;
    }
    return {};
  };
  return std::visit(ask, op);
}

std::optional<Formula> formulaOf(const Op& op, std::span<const ElementType> operands) {
  const auto ask = [&]<class T>(const T& attributes) -> std::optional<Formula> {
    if constexpr (requires { &Facts<T>::formula; }) return Facts<T>::formula(attributes, operands);
    return std::nullopt;
  };
  return std::visit(ask, op);
}

const Formula* epilogueOf(const Op& op) {
  const auto ask = []<class T>(const T& attributes) -> const Formula* {
    if constexpr (HasEpilogue<T>) return &(attributes.*Facts<T>::kEpilogue);
    return nullptr;
  };
  return std::visit(ask, op);
}

Formula* epilogueOf(Op& op) { return const_cast<Formula*>(epilogueOf(std::as_const(op))); }

size_t firstExtraOperand(const Op& op) {
  const auto ask = []<class T>(const T& /*op*/) -> size_t {
    if constexpr (DescribesFormula<T>) return Facts<T>::kFirstExtraOperand;
    fail("{} holds no formula", T::kName);
  };
  return std::visit(ask, op);
}

ElementType rawElementOf(const Op& op, ElementType first) {
  const auto ask = [&]<class T>(const T& /*op*/) -> ElementType {
    if constexpr (DescribesFormula<T>) return Facts<T>::rawElement(first);
    fail("{} holds no formula", T::kName);
  };
  return std::visit(ask, op);
}

bool isFused(const Op& op) {
  if (const Formula* epilogue = epilogueOf(op); epilogue != nullptr && !epilogue->empty())
    return true;
  return std::visit([]<class T>(const T& /*op*/) { return CanUnfuse<T>; }, op);
}

Value addUnfused(Graph& graph, Op op, std::vector<Value> operands) {
  if (Formula* held = epilogueOf(op); held != nullptr && !held->empty()) {
    const Formula epilogue = std::exchange(*held, {});
    const auto extras = operands.begin() + static_cast<ptrdiff_t>(firstExtraOperand(op));
    const Value raw = addUnfused(graph, std::move(op), {operands.begin(), extras});
    std::vector<Value> arguments = {raw};
    arguments.insert(arguments.end(), extras, operands.end());
    return spellOut(graph, epilogue, arguments);
  }
  const auto add = [&]<class T>(const T& attributes) {
    if constexpr (CanUnfuse<T>) return Facts<T>::unfuse(attributes, graph, operands);
    return graph.add(op, operands);
  };
  return std::visit(add, op);
}

double flopsOf(const Formula& formula) {
  const std::span<const Instruction> code = formula.instructions();
  const auto isCall = [](const Instruction& each) { return each.kind == Instruction::Kind::Call; };
  return static_cast<double>(std::count_if(code.begin(), code.end(), isCall));
}

Value spellOut(Graph& graph, const Formula& formula, std::span<const Value> operands) {
  std::vector<Value> registers;
  for (const Instruction& instruction : formula.instructions()) {
    std::vector<Value> arguments;
    for (const int slot : instruction.arguments()) arguments.push_back(registers[slot]);
    if (instruction.kind == Instruction::Kind::Operand) {
      registers.push_back(operands[instruction.operand]);
    } else if (instruction.kind == Instruction::Kind::Literal) {
      Tensor literal(instruction.type, {});
      literal.set(0, instruction.literal);
      registers.push_back(constant(graph, literal));
    } else if (instruction.function == Function::Cast) {
      registers.push_back(cast(arguments[0], instruction.type));
    } else {
      registers.push_back(graph.add(ops::Apply{instruction.function}, arguments));
    }
  }
  // An operand that the formula doesn't read still has its say in the shape.
  Shape shape;
  for (const Value operand : operands) shape = broadcastShapes(shape, operand.shape());
  return broadcastTo(registers.back(), shape);
}

}  // namespace mir
