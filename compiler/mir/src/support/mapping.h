#pragma once

#include <optional>

#include "mir/support/digest.h"

namespace mir {

/// The deleter of every owner of mapped bytes. Any copy of the owner can find it, through
/// std::get_deleter, and so a tensor carries what is known about its elements wherever it goes.
struct Mapping {
  std::string_view file;
  /// Unmaps the file.
  std::shared_ptr<const void> memory;
  /// If it is set, it is that of `region`.
  std::optional<Digest> digest = {};
  std::string_view region = {};

  void operator()(const void* /*bytes*/) { memory.reset(); }

  /// Null if the bytes are not mapped.
  static const Mapping* of(const MappedFile& bytes) {
    return std::get_deleter<Mapping>(bytes.owner);
  }
  std::shared_ptr<const void> toOwner() const { return {file.data(), *this}; }
};

}  // namespace mir
