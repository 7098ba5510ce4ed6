#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

#include "mir/dim.h"

namespace mir::tools {

using Json = nlohmann::ordered_json;

/// A number if it is known, and otherwise its formula.
inline Json toJson(const Dim& dim) {
  return dim.isConstant() ? Json(*dim.constant()) : Json(dim.toString());
}

/// A name that is not UTF-8 gets replacement characters.
inline void printJson(const Json& json, std::ostream& out = std::cout) {
  out << json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) << '\n';
}

}  // namespace mir::tools
