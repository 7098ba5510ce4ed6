#include "mir/dims/symbols.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "mir/support/fork.h"

namespace mir {
namespace {

ForkSafeMutex tableMutex;

// Up to this many symbols, a Bindings' ids are a list in the order of its values. Past that they
// are an open-addressed hash table, in which each slot is two words: an id, and its position.
constexpr size_t kMostListed = 16;
constexpr size_t kSlotWords = 2;

using Ids = std::vector<SymbolId>;

bool isTable(const Ids& ids) { return ids.size() > kMostListed; }

// The index of the symbol's slot, or of the empty one where it belongs.
size_t slotOf(const Ids& table, SymbolId symbol) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t hash = reinterpret_cast<uintptr_t>(symbol) * kGoldenRatio >> 32;
  const size_t mask = table.size() - 1;
  size_t slot = hash * kSlotWords & mask;
  while (table[slot] != nullptr && table[slot] != symbol) slot = (slot + kSlotWords) & mask;
  return slot;
}

std::optional<size_t> positionOf(const Ids& ids, SymbolId symbol) {
  if (isTable(ids)) {
    const size_t slot = slotOf(ids, symbol);
    if (ids[slot] == nullptr) return std::nullopt;
    return reinterpret_cast<uintptr_t>(ids[slot + 1]);
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == symbol) return i;
  }
  return std::nullopt;
}

void putInTable(Ids& table, SymbolId symbol, size_t position) {
  const size_t slot = slotOf(table, symbol);
  table[slot] = symbol;
  table[slot + 1] = reinterpret_cast<SymbolId>(position);
}

void addId(Ids& ids, SymbolId symbol, size_t position) {
  if (position < kMostListed) return ids.push_back(symbol);
  // At most half of the slots are in use.
  const size_t words = std::bit_ceil(2 * (position + 1)) * kSlotWords;
  if (ids.size() < words) {
    Ids larger(words);
    const size_t step = isTable(ids) ? kSlotWords : 1;
    for (size_t i = 0; i < ids.size(); i += step) {
      if (ids[i] != nullptr) putInTable(larger, ids[i], *positionOf(ids, ids[i]));
    }
    ids = std::move(larger);
  }
  putInTable(ids, symbol, position);
}

}  // namespace

SymbolId internSymbol(std::string_view name) {
  const std::scoped_lock lock(tableMutex);
  // Never destroyed, because a static Session may outlive any other static.
  static auto* const table = new std::unordered_map<std::string_view, SymbolId>;
  if (const auto known = table->find(name); known != table->end()) return known->second;
  const SymbolId id = new InternedSymbol{std::string(name)};
  table->emplace(id->name, id);
  return id;
}

std::optional<int64_t> findSymbol(const Bindings& bindings, SymbolId symbol) {
  const std::optional<size_t> position = positionOf(bindings.ids_, symbol);
  if (!position) return std::nullopt;
  return bindings.values_[*position].second;
}

void bindSymbol(Bindings& bindings, SymbolId symbol, int64_t value) {
  if (const std::optional<size_t> position = positionOf(bindings.ids_, symbol)) {
    bindings.values_[*position].second = value;
    return;
  }
  bindings.values_.emplace_back(symbol->name, value);
  addId(bindings.ids_, symbol, bindings.values_.size() - 1);
}

void Bindings::set(std::string_view symbol, int64_t value) {
  bindSymbol(*this, internSymbol(symbol), value);
}

// A name that is only asked about needn't be interned.
std::optional<int64_t> Bindings::find(std::string_view symbol) const {
  for (const auto& [name, value] : values_) {
    if (name == symbol) return value;
  }
  return std::nullopt;
}

void Bindings::clear() {
  ids_.clear();
  values_.clear();
}

bool Bindings::operator==(const Bindings& other) const {
  const auto haveSameValue = [](const auto& a, const auto& b) { return a.second == b.second; };
  return ids_ == other.ids_ &&
         std::equal(values_.begin(), values_.end(), other.values_.begin(), haveSameValue);
}

}  // namespace mir
