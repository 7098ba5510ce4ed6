#pragma once

#include <string>
#include <string_view>

namespace mir::tools {

/// Any bytes as the text of an XML or HTML element, or of a quoted attribute.
std::string escapeMarkup(std::string_view text);

}  // namespace mir::tools
