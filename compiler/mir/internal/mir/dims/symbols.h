#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "mir/dim.h"

namespace mir {

/// There is one for each name, and it lasts as long as the process.
struct InternedSymbol {
  std::string name;
};

/// Equal names have equal ids, so binding a shape compares no strings.
using SymbolId = const InternedSymbol*;

SymbolId internSymbol(std::string_view name);

/// Null unless `dim` is a lone symbol.
SymbolId symbolOf(const Dim& dim);

/// Bindings::find and Bindings::set, by id.
std::optional<int64_t> findSymbol(const Bindings& bindings, SymbolId symbol);
void bindSymbol(Bindings& bindings, SymbolId symbol, int64_t value);

}  // namespace mir
