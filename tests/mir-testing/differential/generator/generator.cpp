// The recipe, and the scopes in which motifs are tried.

#include "generator/generator.h"

#include <algorithm>

#include "mir/ops/traits.h"

namespace mir::test {
namespace {

using enum ElementType;

// Plain graphs give the rules and the float kernels most to do.
bool isPlainSeed(uint64_t seed) { return seed % 5 == 2 || seed % 5 == 4; }

std::vector<Requirement> requirementsOf(const Operation& operation) {
  std::vector<Type> types;
  for (const Value operand : operation.operands()) types.push_back(operand.type());
  std::vector<Requirement> requirements;
  inferTypes(operation.op(), types, requirements);
  return requirements;
}

}  // namespace

Generator::Generator(uint64_t seed) : Random(seed), scopes_(1) {
  if (!isPlainSeed(seed)) chooseTraits();
  // Most graphs are tiny. A few fill whole register tiles, and fewer still cache blocks and
  // threads.
  const int64_t draw = below(200);
  recipe_.largest = draw < 180 ? 6 : draw < 198 || recipe_.controlFlow ? 40 : 300;
  recipe_.oddFloats = oneIn(25);
  for (size_t run = 0; run < Symbols::kRuns; ++run) {
    for (const char* name : {"a", "b", "c"})
      symbols_.bind(run, name, oneIn(recipe_.manyEmpty ? 3 : 12) ? 0 : number());
  }
  if (recipe_.extremeIntegers) {
    recipe_.element = pick({I64, I64, I64, I64, I32, I32, I16, I8, U64, U32, U16, U8});
  } else if (oneIn(5)) {
    recipe_.element = pick({F16, F16, BF16, F64, I32, I64});
  }
}

void Generator::chooseTraits() {
  while (recipe_.isPlain()) {
    recipe_.controlFlow = oneIn(3);
    recipe_.dataExtents = oneIn(3);
    recipe_.manyEmpty = oneIn(6);
    recipe_.extremeIntegers = oneIn(4);
  }
}

void Generator::attempt(const std::function<Value()>& motif) {
  const size_t first = graph().nextId();
  const size_t poolSize = scope().pool.size();
  const size_t symbolCount = scope().dataSymbols.size();
  try {
    const Value value = motif();
    const std::vector<Operation*> added = graph().operationsSince(first);
    for (const Operation* operation : added) check(*operation);
    if (!added.empty()) scope().pool.push_back(value);
  } catch (const Error&) {
    scope().dropSince(first);
    scope().pool.resize(poolSize);
    scope().dataSymbols.resize(symbolCount);
  }
}

void Generator::check(const Operation& operation) const {
  const int64_t factor = operation.as<ops::Constant>() != nullptr ? kWeightsFactor : 1;
  for (size_t i = 0; i < operation.resultCount(); ++i)
    need(isAffordable(operation.result(i).shape(), factor));

  constexpr int64_t kWorkFactor = 200;
  Shape work = operation.result().shape();
  if (operation.as<ops::FullyConnected>() != nullptr)
    work.push_back(operation.operand(0).extent(-1));
  if (operation.as<ops::Conv>() != nullptr)
    work.push_back(product(std::span(operation.operand(1).shape()).subspan(1)));
  need(isAffordable(work, kWorkFactor));

  // The requirements of a plain graph are checked before it runs, and such a run is left out.
  if (recipe_.isPlain()) return;
  for (const Requirement& requirement : requirementsOf(operation))
    need(symbols_.satisfy(requirement));
}

Closure Generator::body(const std::function<std::vector<Value>()>& build) {
  scopes_.emplace_back(&scope());
  try {
    const std::vector<Value> outputs = build();
    Closure closure = {std::make_shared<const Graph>(scope().finish(outputs)), scope().captured()};
    scopes_.pop_back();
    return closure;
  } catch (const Error&) {
    scopes_.pop_back();
    throw;
  }
}

Dim Generator::define(const Dim& bound) {
  return scope().dataSymbols.emplace_back(symbols_.define(bound));
}

bool Generator::isInScope(const Dim& extent) {
  const std::vector<Dim>& known = scope().dataSymbols;
  const std::set<std::string> used = symbols_.fromDataIn(extent);
  return std::all_of(used.begin(), used.end(), [&](const std::string& name) {
    return std::count(known.begin(), known.end(), Dim::symbol(name)) > 0;
  });
}

bool Generator::isAffordable(const Shape& shape, int64_t factor) const {
  const int64_t largest = recipe_.largest;
  const int64_t most = largest > 40 ? 100'000 : largest > 6 ? 12'000 : 1'000;
  return symbols_.largest(product(shape)) <= factor * most;
}

}  // namespace mir::test
