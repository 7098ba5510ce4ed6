#pragma once

#include <string>

#include "mir/support/files.h"

namespace mir {

/// Bytes in memory, for a reader of mapped files.
inline MappedFile holdBytes(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

}  // namespace mir
