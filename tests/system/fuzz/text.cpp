#include "mir/text.h"

#include <cctype>

#include "mutation.h"

namespace mir::fuzz {
namespace {

bool isInWord(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// Replaces a number with another, or a word or a line with one that stood in a like place before.
std::string mutatedText(const std::string& text, Random& random) {
  static std::array<std::array<std::string, 64>, 256> seen;
  size_t start = random() % (text.size() + 1);
  const bool takesLine = random() % 8 == 0;
  const auto isInside = [&](char c) { return takesLine ? c != '\n' : isInWord(c); };
  while (start < text.size() && !isInside(text[start])) ++start;
  size_t end = start;
  while (start > 0 && isInside(text[start - 1])) --start;
  while (end < text.size() && isInside(text[end])) ++end;

  const std::string old = text.substr(start, end - start);
  const char before = start > 0 ? text[start - 1] : '\n';
  const bool isCapital = std::isupper(static_cast<unsigned char>(old[0])) != 0;
  std::string fresh = std::exchange(seen[isCapital ? 0 : uint8_t(before)][random() % 64], old);
  if (std::isdigit(static_cast<unsigned char>(old[0])) != 0 && before != '%')
    fresh = std::to_string(interestingInteger(random));
  if (random() % 8 == 0) fresh = old + (takesLine ? "\n" : ", ") + fresh;
  return text.substr(0, start) + fresh + text.substr(end);
}

}  // namespace

void feed(std::string_view bytes) { exercise(parseText(bytes)); }

}  // namespace mir::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize,
                                          unsigned seed) {
  return mir::fuzz::mutateWith(mir::fuzz::mutatedText, data, size, maxSize, seed);
}
