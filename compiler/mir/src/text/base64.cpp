#include "text/base64.h"

#include <array>
#include <ostream>
#include <string>
#include <utility>

#include "mir/support/format.h"

namespace mir {
namespace {

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr std::array<int8_t, 256> kDigitValues = [] {
  std::array<int8_t, 256> values = {};
  values.fill(-1);
  for (size_t i = 0; i < kDigits.size(); ++i) values[kDigits[i]] = static_cast<int8_t>(i);
  return values;
}();

}  // namespace

void writeBase64(std::span<const std::byte> bytes, std::ostream& out) {
  constexpr size_t kChunk = 1 << 16;
  std::string text;
  uint32_t pending = 0;
  int bits = 0;
  for (const std::byte byte : bytes) {
    pending = pending << 8 | std::to_integer<uint32_t>(byte);
    for (bits += 8; bits >= 6; bits -= 6) text += kDigits[pending >> (bits - 6) & 63];
    if (text.size() >= kChunk) out << std::exchange(text, {});
  }
  if (bits > 0) text += kDigits[pending << (6 - bits) & 63];
  out << text;
}

void readBase64(std::string_view text, std::span<std::byte> bytes) {
  while (text.ends_with('=')) text.remove_suffix(1);
  if (text.size() * 6 / 8 != bytes.size()) {
    fail("the data has {} bytes, but its type needs {}", text.size() * 6 / 8, bytes.size());
  }
  uint32_t pending = 0;
  int bits = 0;
  size_t next = 0;
  for (const char digit : text) {
    const int8_t value = kDigitValues[static_cast<unsigned char>(digit)];
    if (value < 0) fail("the data is not base64");
    pending = pending << 6 | static_cast<uint8_t>(value);
    if ((bits += 6) >= 8) bytes[next++] = static_cast<std::byte>(pending >> (bits -= 8));
  }
}

}  // namespace mir
