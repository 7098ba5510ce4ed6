#include "mir/support/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>

namespace mir {
namespace {

// The length of the well-formed multi-byte sequence that starts `text`, or 0.
size_t utf8Length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  // Two-byte sequences start at U+00A0 here, because those below it are control characters.
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code >= kSmallest[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string quote(std::string_view text, char mark) {
  std::string result(1, mark);
  while (!text.empty()) {
    const char first = text[0];
    const size_t sequence = utf8Length(text);
    if (sequence > 0) {
      result += text.substr(0, sequence);
    } else if (first == mark || first == '\\') {
      result += {'\\', first};
    } else if (first >= ' ' && first <= '~') {
      result += first;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(first));
    }
    text.remove_prefix(std::max<size_t>(sequence, 1));
  }
  return result + mark;
}

std::string quoteAll(std::span<const std::string> names) {
  std::string result;
  for (const std::string& name : names) result += (result.empty() ? "" : ", ") + quote(name);
  return result;
}

std::string listOf(std::span<const int64_t> values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

std::string humanBytes(double bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.1f} TiB", bytes / 1024);
}

bool isIdentifier(std::string_view text) {
  const auto isDigit = [](char c) { return c >= '0' && c <= '9'; };
  const auto isWord = [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || isDigit(c);
  };
  return !text.empty() && !isDigit(text[0]) && std::all_of(text.begin(), text.end(), isWord);
}

}  // namespace mir
