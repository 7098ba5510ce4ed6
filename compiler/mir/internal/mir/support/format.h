#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>

#include "mir/error.h"

namespace mir {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Runs `body`, and puts "`context()`: " before the message of any Error that it throws.
auto withErrorContext(auto&& context, auto&& body) {
  try {
    return body();
  } catch (Error& error) {
    error.addContext(context());
    throw;
  }
}

/// `text` between two `mark`s, with backslash escapes for the mark, control characters and bytes
/// that are not UTF-8. Any name from a model is safe to print this way.
std::string quote(std::string_view text, char mark = '\'');

/// Such as "'a', 'b'".
std::string quoteAll(std::span<const std::string> names);

/// Such as "[2, 3]".
std::string listOf(std::span<const int64_t> values);

/// Such as "86.2 MiB".
std::string humanBytes(double bytes);

bool isIdentifier(std::string_view text);

template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace mir
