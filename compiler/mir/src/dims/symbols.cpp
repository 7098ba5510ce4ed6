#include "mir/dims/symbols.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

namespace mir {

SymbolId internSymbol(std::string_view name) {
  struct Table {
    std::mutex mutex;
    std::unordered_map<std::string_view, SymbolId> ids;
  };
  // Never destroyed, because a static Session may outlive any other static.
  static auto* const table = new Table;

  const std::scoped_lock lock(table->mutex);
  if (const auto known = table->ids.find(name); known != table->ids.end()) return known->second;
  const SymbolId id = new InternedSymbol{std::string(name)};
  table->ids.emplace(id->name, id);
  return id;
}

std::optional<int64_t> findSymbol(const Bindings& bindings, SymbolId symbol) {
  for (size_t i = 0; i < bindings.ids_.size(); ++i) {
    if (bindings.ids_[i] == symbol) return bindings.values_[i].second;
  }
  return std::nullopt;
}

void bindSymbol(Bindings& bindings, SymbolId symbol, int64_t value) {
  const auto known = std::find(bindings.ids_.begin(), bindings.ids_.end(), symbol);
  if (known != bindings.ids_.end()) {
    bindings.values_[known - bindings.ids_.begin()].second = value;
    return;
  }
  bindings.values_.emplace_back(symbol->name, value);
  bindings.ids_.push_back(symbol);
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
