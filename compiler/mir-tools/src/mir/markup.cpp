#include "markup.h"

#include "common/json.h"

namespace mir::tools {

std::string escapeMarkup(std::string_view text) {
  // The way through JSON replaces the bytes that are not UTF-8.
  const std::string dumped =
      Json(text).dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  const std::string valid = Json::parse(dumped);
  std::string escaped;
  for (const char c : valid) {
    if (std::string_view("<>&\"'\n").find(c) != std::string_view::npos) {
      escaped += "&#" + std::to_string(c) + ";";
    } else {
      // XML has no way to write a control character.
      escaped += static_cast<unsigned char>(c) < ' ' ? '?' : c;
    }
  }
  return escaped;
}

}  // namespace mir::tools
