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

constexpr int kByteBits = 8;
constexpr int kDigitBits = 6;
constexpr uint32_t kDigitMask = (1 << kDigitBits) - 1;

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
    pending = (pending << kByteBits) | std::to_integer<uint32_t>(byte);
    bits += kByteBits;
    while (bits >= kDigitBits) {
      bits -= kDigitBits;
      text += kDigits[(pending >> bits) & kDigitMask];
    }
    if (text.size() >= kChunk) {
      out << text;
      text.clear();
    }
  }
  if (bits > 0) text += kDigits[(pending << (kDigitBits - bits)) & kDigitMask];
  out << text;
}

void readBase64(std::string_view text, std::span<std::byte> bytes) {
  while (text.ends_with('=')) text.remove_suffix(1);
  const size_t encodedBytes = text.size() * kDigitBits / kByteBits;
  if (encodedBytes != bytes.size())
    fail("the data has {} bytes, but its type needs {}", encodedBytes, bytes.size());
  uint32_t pending = 0;
  int bits = 0;
  size_t next = 0;
  for (const char digit : text) {
    const int8_t value = kDigitValues[static_cast<unsigned char>(digit)];
    if (value < 0) fail("the data is not base64");
    pending = (pending << kDigitBits) | static_cast<uint8_t>(value);
    bits += kDigitBits;
    if (bits >= kByteBits) {
      bits -= kByteBits;
      bytes[next] = static_cast<std::byte>(pending >> bits);
      ++next;
    }
  }
}

}  // namespace mir
