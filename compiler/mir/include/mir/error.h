#pragma once

#include <exception>
#include <string>
#include <utility>

namespace mir {

/// Every refusal: a bad file, an ill-typed graph, inputs that disagree. The message is for users.
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}

  const char* what() const noexcept override { return message_.c_str(); }
  /// Puts "`context`: " before the message, for a handler that then rethrows.
  void addContext(const std::string& context) { message_ = context + ": " + message_; }

 private:
  std::string message_;
};

}  // namespace mir
